// Says why a run waits or went wrong, and what to do about it.

import { settingsState } from "./daemons.js";
import { h } from "./dom.js";
import { note, prose } from "./parts.js";
import { runLink } from "./router.js";
import { overrideButton, retryOf, tryAgainButton } from "./run-buttons.js";
import { state } from "./state.js";
import { hasAllFailed, isHeld, isLive } from "./status.js";
import { counted, moment, variantName } from "./words.js";

const MOST_DAEMONS = 5;

function hold(page) {
  const { run, holdLifted } = page;
  // A daemon that rejected its settings comes first, since it is why trying again does not help.
  const daemons = state.daemons.toSorted((one, other) => Boolean(other.settings_rejected_at) - Boolean(one.settings_rejected_at));
  const [tryAgain, override] = [tryAgainButton(page), overrideButton(page)];
  return note("bad", h("div.stack",
    holdLifted && h("p", h("strong", `It was tried again at ${moment(holdLifted.at)}, and is held again.`)),
    Object.entries(run.holds).map(([provider, why]) => h("p", h("strong", `${provider} is held. `), prose(why))),
    h("p", "Its devices are kept, and nothing is lost. To go on:"),
    h("ol.lines",
      h("li", "Have whoever runs geventpush mend the cause above."),
      h("li", "They must then reload every daemon with SIGHUP, as in ", h("code", "kill -HUP PID"), ". Until then it uses the old settings and keys.",
        h("ul.lines", daemons.slice(0, MOST_DAEMONS).map((daemon) => h("li", `${daemon.name}: `, settingsState(daemon))))),
      h("li", tryAgain ? "Press Try again. If the settings were right all along, override the hold instead." : "Ask an approver to resume it.")),
    h("div.actions", tryAgain, override)));
}

function lifted({ run, holdLifted }) {
  const accepted = run.accepted - holdLifted.accepted;
  const outcome = accepted ? `${counted(accepted, "device has", "devices have")} been accepted since.` : "No device has been accepted since.";
  return note(accepted ? "good" : "info", `The hold was lifted at ${moment(holdLifted.at)}. ${outcome}`);
}

function failure({ run, advice }) {
  const lines = advice?.items ?? [];
  return note(hasAllFailed(run) ? "bad" : "warn", h("div.stack",
    h("p", h("strong", hasAllFailed(run) ? "No device accepted it." : `${counted(run.failed, "device")} failed.`)),
    lines.length > 0 && h("ul.lines", lines.map(({ reason, advice: text }) => h("li", h("code", reason), " ", prose(text)))),
    h("p", "Have whoever runs geventpush mend the cause, and reload the daemon if it is in the settings. Then Retry sends to the failed devices alone.")));
}

function winner({ winner: name, winner_basis: basis, winner_due_at: dueAt, awaiting_winner: waiting }) {
  const how = { proven: "the numbers show that it did best", unproven: "it led when its time came, which is no proof", person: "a person chose it" }[basis];
  if (name) return note(basis === "unproven" ? "info" : "good", `${variantName(name)} is the winner: ${how}.`);
  const when = dueAt ? `at ${moment(dueAt)}` : "once the test has been sent";
  return waiting > 0 && note("info", `${counted(waiting, "device waits", "devices wait")} for the winner, which is chosen ${when}.`);
}

export function notes(page) {
  const { run } = page;
  const retry = retryOf(page);
  const isOnlyHeld = Object.values(run.holds).some((why) => run.reason?.includes(why));
  const schedule = h("a", { href: runLink({ app: run.app, address: `${run.campaign}@schedule` }) }, run.campaign);
  return h("div.notes", { id: "notes", "aria-live": "polite" },
    isHeld(run) ? hold(page) : page.holdLifted && lifted(page),
    Object.entries(run.outages).map(([name, why]) => note("warn", prose(`It waits for ${name}, and tries again by itself. ${why}`))),
    isLive(run) && run.reason && !isOnlyHeld && run.paused_by !== "all" && note("warn", prose(run.reason), run.paused_by === "canary" && " If all is well, an approver can resume it, which sends the rest."),
    run.ended_at && run.failed > 0 && !retry && failure(page),
    retry && note("info", "Its failed devices were retried in ", h("a", { href: runLink(retry) }, retry.id), "."),
    winner(run),
    run.waiting_until && !run.awaiting_winner && note("info", `The next devices are due at ${moment(run.waiting_until)}.`),
    run.deferred_until && note("info", `Some devices wait for their quiet hours to end, the last until ${moment(run.deferred_until)}.`),
    run.kind === "occurrence" && note("info", "This is one run of the schedule ", schedule, "."));
}
