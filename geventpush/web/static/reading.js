// Keeps the state fresh: it runs the screen's `read`, and asks every second whether the daemon is there.
// Both rest while the page is out of view, or nobody is signed in.

import { call, isOutage } from "./api.js";
import { redraw } from "./dom.js";
import { state } from "./state.js";

const EVERY_MS = 1000;
const PULSE_PATIENCE_MS = 3000;
const LONGEST_REST_MS = 4000;

let readings = 0;
let timer;

// Reads the screen now. Only the latest reading counts, so an older answer never replaces a newer.
export async function refresh() {
  const { screen, page } = state;
  const number = ++readings;
  clearTimeout(timer);
  if (!state.session) return;
  page.askedAt = Date.now();
  try {
    const found = await screen.read?.(page);
    if (number !== readings) return;
    Object.assign(page, found, { readAt: Date.now(), failure: null });
  } catch (error) {
    if (number !== readings || error.status === 401) return;
    if (error instanceof TypeError) reportError(error);
    page.failure = error;
  }
  // A slow reading is followed by a longer rest, so that open consoles do not keep a busy daemon busy.
  const restMs = Math.max(screen.everyMs ?? EVERY_MS, Math.min(3 * (Date.now() - page.askedAt), LONGEST_REST_MS));
  const isRepeated = screen.everyMs || (page.failure && isOutage(page.failure));
  if (isRepeated && !document.hidden) timer = setTimeout(refresh, restMs);
  page.askedAt = null;
  redraw();
}

async function takePulse() {
  const hadTrouble = state.trouble;
  const ask = (path) => call("GET", path, {}, undefined, PULSE_PATIENCE_MS);
  try {
    // The session is read each time, since a reload of the settings may change the caller's role.
    const isFirst = !state.session;
    const session = await ask("session");
    if (state.session === null) return; // It has ended meanwhile.
    state.session = session;
    if (isFirst) refresh();
    const [daemons, { paused }] = await Promise.all([ask("daemons"), ask("pause-all")]);
    Object.assign(state, { daemons: daemons.items, pausedApps: paused });
  } catch (error) {
    state.trouble = error.status === 401 ? null : error.message;
    return;
  }
  Object.assign(state, { heardAt: Date.now(), trouble: null });
  if (!hadTrouble) return;
  // What failed during the outage says nothing of the present.
  if (state.page.refusal && isOutage(state.page.refusal)) state.page.refusal = null;
  if (state.screen.everyMs) refresh();
}

export async function keepReading() {
  document.addEventListener("visibilitychange", () => (state.screen.everyMs || state.page.failure) && refresh());
  for (;;) {
    if (state.session !== null && (!document.hidden || !state.heardAt)) await takePulse();
    redraw();
    await new Promise((resolve) => setTimeout(resolve, EVERY_MS));
  }
}

// Why the figures on the screen are old, or null if they are live.
export function staleness() {
  const { askedAt, readAt, failure } = state.page;
  if (state.trouble || !readAt) return state.trouble;
  if (failure && isOutage(failure)) return failure.message;
  return state.screen.everyMs && askedAt && Date.now() - askedAt > PULSE_PATIENCE_MS ? "The daemon is slow to answer." : null;
}
