// A table of runs, each with its state and how far it has come.

import { h } from "./dom.js";
import { table } from "./parts.js";
import { staleness } from "./reading.js";
import { runLink } from "./router.js";
import { speed } from "./speed.js";
import { state } from "./state.js";
import { badgeOf, isCron, isUrgent, nameOf, outOf, progressBar, stateOf } from "./status.js";
import { count, joined, moment, pace, span } from "./words.js";

function progress(run, samples) {
  if (isCron(run)) return h("span.quiet", "A schedule, which starts a run each time");
  if (!run.started_at && !isUrgent(run)) return h("span.quiet", run.state === "cancelled" ? "Never started" : "Not started");
  if (run.ended_at || isUrgent(run)) return `${count(run.accepted)} of ${count(run.total)} accepted`;
  const { rate, left } = staleness() ? {} : speed(samples, run);
  return h("div.meter", h("div.spread", outOf(run), h("span.quiet", joined(rate && pace(rate), left && `${span(left)} left`))), progressBar(run));
}

function when(run) {
  if (isUrgent(run)) return null;
  if (run.ended_at) return `Ended ${moment(run.ended_at)}`;
  if (isCron(run)) return run.next_run && `Next ${moment(run.next_run)}`;
  return run.started_at ? `Started ${moment(run.started_at)}` : run.due_at && `Due ${moment(run.due_at)}`;
}

export const hasApps = () => state.session.apps.length > 1;

export const runTable = (label, runs, samples) =>
  table(label, [
    ["Campaign", (run) => h("a", { href: runLink(run) }, nameOf(run))],
    hasApps() && ["App", (run) => run.app],
    ["State", (run) => badgeOf(stateOf(run))],
    ["Progress", (run) => progress(run, samples), "progress"],
    ["When", when, "number quiet"],
  ], runs, (run) => `${run.app}/${run.id}`);
