// Measures the rate of runs that are sending, from their counts at each reading, and estimates the time left.

import { handled } from "./status.js";

const WINDOW_MS = 6000;
const SHORTEST_MS = 500;

const keyOf = (run) => `${run.app}/${run.id}`;

// Returns the samples of these runs, after this reading. A sample is a count with the time when it was first seen.
export function sampled(samples, runs) {
  const now = performance.now();
  const withLatest = (run) => {
    // Skipped rows end in a burst as they are read, and say nothing of the pace.
    const sent = handled(run) - run.skipped;
    const known = samples?.get(keyOf(run)) ?? [];
    const all = known.at(-1)?.sent === sent ? known : [...known, { at: now, sent }];
    // A slow run has no two samples within the window, so the last two always stay.
    return all.filter(({ at }, place) => now - at < WINDOW_MS || place >= all.length - 2);
  };
  return new Map(runs.filter((run) => run.state === "sending").map((run) => [keyOf(run), withLatest(run)]));
}

// `rate` is in devices a second, and `took` and `left` are seconds. What is not known yet is absent.
export function speed(samples, run) {
  if (run.ended_at && run.started_at) {
    const took = Math.max(Date.parse(run.ended_at) - Date.parse(run.started_at), 1) / 1000;
    return { took, rate: handled(run) / took };
  }
  const known = samples?.get(keyOf(run)) ?? [];
  if (known.length < 2) return {};
  const [first, last] = [known[0], known.at(-1)];
  const [betweenMs, idleMs] = [last.at - first.at, performance.now() - last.at];
  if (betweenMs < SHORTEST_MS) return {};
  if (idleMs > Math.max(WINDOW_MS, 3 * betweenMs)) return {};
  const rate = (Math.max(last.sent - first.sent, 0) * 1000) / betweenMs;
  return { rate, left: rate && run.total_final ? run.pending / rate : undefined };
}
