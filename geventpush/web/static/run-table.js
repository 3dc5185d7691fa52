// Reads and shows a list of runs, a part at a time. The page's `cursors` are those of the parts up to the present one.

import { call } from "./api.js";
import { h } from "./dom.js";
import { table } from "./parts.js";
import { refresh, staleness } from "./reading.js";
import { runLink } from "./router.js";
import { hasApps } from "./session.js";
import { sampled, speed } from "./speed.js";
import { badgeOf, isSchedule, isUrgent, nameOf, outOf, progressBar, stateOf } from "./status.js";
import { count, joined, moment, pace, span } from "./words.js";

const PART = 25;

export async function readRuns({ cursors, samples }, query) {
  const { items, next, total } = await call("GET", "campaigns", { ...query, limit: PART, cursor: cursors.at(-1) });
  return { runs: items, next, total, before: cursors.length * PART, samples: sampled(samples, items) };
}

export function pager(page, ...more) {
  const { runs, next, total, before, cursors } = page;
  const turn = (text, isPossible, change) => {
    // Until the part that was asked for has come, `next` is still that of the part before.
    const onclick = () => isPossible && before === cursors.length * PART && change() && refresh();
    return h("button.small", { "aria-disabled": !isPossible, onclick }, text);
  };
  const isInParts = Boolean(next || before);
  const amount = isInParts && runs.length ? `${count(before + 1)} to ${count(before + runs.length)} of ${count(total)}` : `${count(total)} found`;
  return (isInParts || more.some(Boolean)) && h("div.spread.pager",
    h("p.quiet", { id: "amount", role: "status" }, amount),
    h("div.actions", more, isInParts && [turn("Previous", before > 0, () => cursors.pop()), turn("Next", Boolean(next), () => cursors.push(next))]));
}

function progress(run, samples) {
  if (isSchedule(run)) return h("span.quiet", "Starts a run each time");
  if (!run.started_at && !isUrgent(run)) return h("span.quiet", run.state === "cancelled" ? "Never started" : "Not started");
  if (run.ended_at || isUrgent(run)) return `${count(run.accepted)} of ${count(run.total)} accepted`;
  const { rate, left } = staleness() ? {} : speed(samples, run);
  return h("div.meter", h("div.spread", outOf(run), h("span.quiet", joined(rate && pace(rate), left && `${span(left)} left`))), progressBar(run));
}

function when(run) {
  if (isUrgent(run)) return null;
  if (run.ended_at) return `Ended ${moment(run.ended_at)}`;
  if (isSchedule(run)) return run.next_run && `Next ${moment(run.next_run)}`;
  return run.started_at ? `Started ${moment(run.started_at)}` : run.due_at && `Due ${moment(run.due_at)}`;
}

export const nameColumn = ["Campaign", (run) => [h("a", { href: runLink(run) }, nameOf(run)), run.title && h("p.quiet.clipped", { dir: "auto" }, run.title)]];
export const appColumn = () => hasApps() && ["App", (row) => row.app];
export const stateColumn = ["State", (run) => badgeOf(stateOf(run))];
export const keyOf = (run) => `${run.app}/${run.id}`;

export const runTable = (label, { runs, samples }) =>
  table(label, [nameColumn, appColumn(), stateColumn, ["Progress", (run) => progress(run, samples), "progress"], ["When", when, "number quiet"]], runs, keyOf);
