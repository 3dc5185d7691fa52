// Measures a run's rate over the last six seconds, and estimates the time left.

import { ended } from "./words.js";

const WINDOW_MS = 6000;
const SHORTEST_MS = 500;
const readings = new Map();

export function speed(run) {
  const key = `${run.app}/${run.id}`;
  const now = performance.now();
  for (const [other, kept] of readings) {
    if (now - kept.at(-1).at > WINDOW_MS || (other === key && run.state !== "sending")) readings.delete(other);
  }
  if (run.ended_at && run.started_at) {
    const took = Math.max(Date.parse(run.ended_at) - Date.parse(run.started_at), 1) / 1000;
    return { took, rate: (run.total - run.cancelled - run.expired) / took };
  }
  if (run.state !== "sending") return {};
  // Skipped rows end in a burst as they are read, and say nothing of the pace.
  const latest = { at: now, sent: ended(run) - run.skipped };
  const kept = [...(readings.get(key) ?? []).filter(({ at }) => now - at < WINDOW_MS), latest];
  readings.set(key, kept);
  if (now - kept[0].at < SHORTEST_MS) return {};
  const rate = (Math.max(latest.sent - kept[0].sent, 0) * 1000) / (now - kept[0].at);
  return { rate, left: rate && run.total_final ? run.pending / rate : undefined };
}
