// The buttons of a run's page. Each is there only if the caller's role allows it.

import { actionButton } from "./actions.js";
import { call, onRun } from "./api.js";
import { h } from "./dom.js";
import { icon } from "./icons.js";
import { refresh } from "./reading.js";
import { go, linkTo, runLink } from "./router.js";
import { may, mayWrite } from "./session.js";
import { isHeld, isLive, isSchedule, isUrgent } from "./status.js";
import { counted, variantName } from "./words.js";

const button = (page, action, props, ...children) =>
  may(`POST /v1/campaigns/{id}/${action}`) && actionButton(page, { name: `${action} it`, ...props }, ...children);

// A schedule's buttons reach its run under way too, as the commands do. A run's buttons reach only that run.
const control = ({ run }, action, query) => onRun("POST", isSchedule(run) ? { ...run, address: run.campaign } : run, `/${action}`, query);

async function resume(page, query) {
  const { accepted } = page.run;
  const wasHeld = isHeld(page.run);
  await control(page, "resume", query);
  // The notes say what came of it. A reading from before the resume would still show the old hold.
  await refresh();
  page.holdLifted = wasHeld && { at: Date.now(), accepted };
}

export const tryAgainButton = (page) => button(page, "resume", { class: "small", work: () => resume(page) }, "Try again");

export function overrideButton(page) {
  const text = "If the settings are wrong, every device that the provider refuses will fail. Once they are mended, Retry sends to those devices again.";
  const question = { title: `Override the hold on ${page.run.id}?`, text, button: "Override", isDangerous: true };
  return button(page, "resume", { class: "small danger", question, work: () => resume(page, { force: true }) }, "Override the hold");
}

export function winnerButton(page, variant) {
  const { run } = page;
  const text = `It goes now to the ${counted(run.awaiting_winner, "device")} that wait, whatever the report would have shown. This cannot be undone.`;
  const question = { title: `Make ${variantName(variant)} the winner?`, text, button: `Send ${variantName(variant)}` };
  const work = () => call("POST", `campaigns/${run.address}/winner`, { app: run.app }, { variant });
  return isLive(run) && run.awaiting_winner > 0 && !run.winner &&
    button(page, "winner", { name: "choose the winner", class: "small", question, work }, `Make ${variantName(variant)} the winner`);
}

function pauseOrResume(page) {
  const { run } = page;
  const what = isSchedule(run) ? " the schedule" : "";
  if (run.state !== "paused") return button(page, "pause", { id: "toggle", work: () => control(page, "pause") }, icon("pause"), `Pause${what}`);
  // While everything is paused, a resume would send nothing. A pause of its own outlasts that of all.
  if (run.paused_by === "all") return button(page, "pause", { id: "toggle", work: () => control(page, "pause") }, icon("pause"), "Keep it paused");
  return button(page, "resume", { id: "toggle", work: () => resume(page) }, icon("play"), `Resume${what}`);
}

function cancel(page) {
  const { run } = page;
  const effect = isSchedule(run)
    ? "This ends all later runs, and cancels any run that is under way."
    : `Devices that are still pending will never get it.${run.kind === "occurrence" ? " The schedule and its later runs go on." : ""}`;
  const question = { title: `Cancel ${isSchedule(run) ? "the schedule " : ""}${run.id}?`, text: `${effect} This cannot be undone.`, button: "Cancel it for good", isDangerous: true };
  return button(page, "cancel", { id: "cancel", class: "danger", question, work: () => control(page, "cancel") }, isSchedule(run) ? "Cancel the schedule" : "Cancel");
}

// A run is retried once. Its retry is named after it, with the next number.
export function retryOf({ run, runs }) {
  const [base, number = 0] = run.id.split("@retry");
  return runs.find(({ id }) => id === `${base}@retry${Number(number) + 1}`);
}

function retry(page) {
  const { run } = page;
  const devices = run.failed + (run.kind === "retry" ? run.cancelled + run.expired : 0);
  if (!run.ended_at || !devices || retryOf(page)) return null;
  const question = { title: `Retry ${run.id}?`, text: "This starts a new run, only for the devices that failed. Mend the cause first, or they will fail again.", button: `Send to ${counted(devices, "device")}` };
  return button(page, "retry", { question, work: async () => go(page, runLink(await control(page, "retry"))) }, icon("repeat"), "Retry");
}

export function buttons(page) {
  const { run } = page;
  const draft = (how, text) =>
    mayWrite() && h("a.button", { href: linkTo("/drafts/new", { [how]: run.id, app: run.app }) }, icon(how), text);
  return !isUrgent(run) && [draft("copy", "Copy as a draft"), isLive(run) ? [draft("edit", "Edit"), pauseOrResume(page), cancel(page)] : retry(page)];
}
