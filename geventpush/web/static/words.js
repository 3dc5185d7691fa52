// Formats figures and states for a person to read.

export const count = (number) => Math.round(number).toLocaleString("en");
export const perSecond = (rate) => `${rate && rate < 10 ? rate.toFixed(1) : count(rate)}/s`;
export const ended = (run) => run.total - run.pending;
export const isUrgent = (run) => run.id === "@urgent";
export const isCron = (run) => run.cron_state !== null && !run.id.includes("@");
export const outOf = (run) => `${count(ended(run))} of ${count(run.total)}${run.total_final || isUrgent(run) ? "" : "+"}`;

export function span(seconds) {
  if (seconds < 89.5) return `${seconds < 10 ? seconds.toFixed(1) : Math.round(seconds)} s`;
  if (seconds < 5400) return `${Math.round(seconds / 60)} min`;
  return seconds < 172800 ? `${(seconds / 3600).toFixed(1)} h` : `${Math.round(seconds / 86400)} days`;
}

export function moment(instant) {
  const date = new Date(instant);
  const isToday = date.toDateString() === new Date().toDateString();
  return date.toLocaleString([], { dateStyle: isToday ? undefined : "medium", timeStyle: "medium" });
}

export function state(run) {
  if (Object.keys(run.holds).length) return "held";
  if (run.state === "sending" && (run.waiting_until || Object.keys(run.outages).length)) return "waiting";
  return isUrgent(run) && run.state === "done" ? "idle" : run.state;
}
