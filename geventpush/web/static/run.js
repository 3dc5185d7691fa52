// Shows one campaign: its figures, why it waits, and its buttons.

import { onRun } from "./api.js";
import { showChart } from "./chart.js";
import { byId, fill, make, tell } from "./dom.js";
import { showProgress } from "./list.js";
import { speed } from "./speed.js";
import { count, ended, isUrgent, moment, outOf, perSecond, span, state } from "./words.js";

const OUTCOMES = ["accepted", "dead", "failed", "skipped", "expired", "cancelled", "unknown", "pending"];
const LIVE = ["scheduled", "sending", "paused"];
const QUESTIONS = {
  cancel: ["Cancel", "Devices that are still pending will never get it. This cannot be undone.", "Cancel it for good"],
  force: ["Override the hold on", "If the settings are wrong, every device that the provider refuses will fail.", "Override"],
};

let shown = null;

export async function readRun(chosen) {
  const run = await onRun("GET", chosen);
  const [timeline, message] = await Promise.all([
    onRun("GET", chosen, "/timeline"),
    isUrgent(run) ? null : onRun("GET", chosen, "/message"),
  ]);
  return { chosen, run, timeline, message };
}

function notes(run) {
  const note = (kind, text) => make("p", `note ${kind}`, text);
  const holds = Object.entries(run.holds);
  const isOnlyHeld = holds.some(([, why]) => run.reason?.includes(why));
  return [
    ...holds.map(([provider, why]) => note("bad", `${provider} is held. ${why}`)),
    ...Object.entries(run.outages).map(([name, why]) => note("", `Waiting for ${name}. ${why}`)),
    ...(run.reason && !isOnlyHeld ? [note("", run.reason)] : []),
    ...(run.waiting_until ? [note("", `The next devices are due at ${moment(run.waiting_until)}.`)] : []),
    ...(run.deferred_until ? [note("", `Some devices wait for their quiet hours to end, the last until ${moment(run.deferred_until)}.`)] : []),
  ];
}

function times(run) {
  return [
    run.app,
    run.started_at ? `started ${moment(run.started_at)}` : run.due_at && !run.next_run && `due ${moment(run.due_at)}`,
    run.ended_at && `ended ${moment(run.ended_at)}`,
    run.next_run && `next run ${moment(run.next_run)}`,
    run.revision > 1 && `revision ${run.revision}`,
  ].filter(Boolean).join(" · ");
}

function figures(run) {
  const { rate, left, took } = speed(run);
  const all = {
    Accepted: count(run.accepted),
    Progress: run.total ? `${Math.floor((100 * ended(run)) / run.total)}%` : "–",
    [took ? "Average rate" : "Rate"]: rate == null ? "–" : perSecond(rate),
    [took ? "Took" : "Time left"]: took || left ? span(took ?? left) : "–",
  };
  return Object.entries(all).map(([name, value]) => make("div", "", make("dt", "", name), make("dd", "", value)));
}

function rows(counts, total) {
  const share = (number) => `${((100 * number) / total).toFixed(1)}%`;
  const found = counts.filter(([, number]) => number).map(([name, number]) =>
    make("tr", "", make("th", "", name), make("td", "", count(number)), make("td", "quiet", share(number))));
  return found.length ? found : [make("tr", "", make("th", "quiet", "None"))];
}

// A cron campaign shows its latest run, and its buttons act on the whole campaign.
const stateToControl = ({ chosen, run }) => (!chosen.id.includes("@") && run.cron_state) || run.state;

export function showRun(reading) {
  byId("run").hidden = !reading;
  if (reading?.chosen.id !== shown?.chosen.id) tell(byId("refusal"), null);
  shown = reading;
  document.title = reading?.run.state === "sending" ? `${outOf(reading.run)} · geventpush` : "geventpush";
  if (!reading) return;
  const { run, timeline, message } = reading;
  fill(byId("run-title"), isUrgent(run) ? "Urgent pushes" : run.id);
  byId("run-state").className = `state ${state(run)}`;
  fill(byId("run-state"), state(run));
  fill(byId("run-times"), times(run));
  fill(byId("notes"), ...notes(run));
  byId("message").hidden = !message?.title && !message?.body;
  tell(byId("message-title"), message?.title);
  tell(byId("message-body"), message?.body);
  fill(byId("figures"), ...figures(run));
  showProgress(byId("run-progress"), run);
  showChart(timeline);
  fill(byId("outcomes"), ...rows(OUTCOMES.map((name) => [name, run[name]]), run.total));
  fill(byId("reasons"), ...rows(Object.entries(run.reasons), run.total));

  const isLive = LIVE.includes(stateToControl(reading)) && !isUrgent(run);
  const isPaused = stateToControl(reading) === "paused";
  const isHeld = isLive && state(run) === "held";
  const focused = document.activeElement;
  tell(byId("toggle"), isLive && (isPaused ? "Resume" : "Pause"));
  byId("release").hidden = !isHeld || isPaused;
  byId("force").hidden = !isHeld;
  byId("cancel").hidden = !isLive;
  if (focused.hidden) byId("run-title").focus({ preventScroll: true });
}

function confirmed(kind, name) {
  const [verb, consequence, button] = QUESTIONS[kind];
  const dialog = byId("confirm");
  fill(byId("question"), `${verb} ${name}?`);
  fill(byId("consequence"), consequence);
  fill(byId("yes"), button);
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue === "yes")));
}

export function wireButtons(refresh) {
  async function act(action, question, query) {
    const { chosen } = shown; // The choice may change while the dialog is open.
    if (question && !(await confirmed(question, chosen.id))) return;
    try {
      await onRun("POST", chosen, `/${action}`, query);
      tell(byId("refusal"), null);
    } catch (error) {
      tell(byId("refusal"), `Could not ${action} it. ${error.message}`);
    }
    refresh();
  }
  byId("toggle").onclick = () => act(stateToControl(shown) === "paused" ? "resume" : "pause");
  byId("release").onclick = () => act("resume");
  byId("force").onclick = () => act("resume", "force", { force: true });
  byId("cancel").onclick = () => act("cancel", "cancel");
  byId("yes").onclick = () => byId("confirm").close("yes");
  byId("no").onclick = () => byId("confirm").close();
}
