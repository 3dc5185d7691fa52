// Reads a run's status, as GET /v1/campaigns gives it.

import { h } from "./dom.js";
import { badge } from "./parts.js";
import { count } from "./words.js";

const KINDS = {
  sending: "good", accepted: "good",
  scheduled: "info", repeats: "info", pending: "info",
  paused: "warn", waiting: "warn", unknown: "warn",
  held: "bad", dead: "bad", failed: "bad",
};

export const isUrgent = (run) => run.id === "@urgent";
// A schedule, which is a cron campaign itself, sends nothing. It starts a run at each of its times.
export const isSchedule = (run) => run.kind === "schedule";
export const isLive = (run) => ["scheduled", "sending", "paused"].includes(run.state) && !isUrgent(run);
export const isHeld = (run) => isLive(run) && Object.keys(run.holds).length > 0;
export const nameOf = (run) => (isUrgent(run) ? "Urgent pushes" : run.id.replace(/@(first|schedule)$/, ""));
export const hasAllFailed = (run) => run.state === "done" && !run.accepted && run.failed > 0;

// The devices that the run has dealt with. Those that a cancel or an expiry cut off are no progress.
export const handled = (run) => run.total - run.pending - run.cancelled - run.expired;
export const outOf = (run) => `${count(handled(run))} of ${count(run.total)}${run.total_final || isUrgent(run) ? "" : "+"}`;

export function stateOf(run) {
  if (isHeld(run)) return "held";
  if (run.state === "sending" && (run.waiting_until || run.winner_due_at || Object.keys(run.outages).length)) return "waiting";
  if (isUrgent(run)) return run.pending ? "sending" : "idle";
  if (hasAllFailed(run)) return "failed";
  return isSchedule(run) && run.state === "scheduled" ? "repeats" : run.state;
}

// The badge of a state or of an outcome.
export const badgeOf = (word) => badge(KINDS[word], word);

export const progressBar = (run) => h("progress", { class: hasAllFailed(run) && "bad", max: run.total || 1, value: handled(run), "aria-label": `Progress of ${nameOf(run)}` });
