// Calls the daemon's /v1. A failure is an Error with the problem's `status`, and its `field` if it names one.

import { redraw } from "./dom.js";
import { state } from "./state.js";

const PATIENCE_MS = 30000;

export const queryOf = (values) => new URLSearchParams(Object.entries(values).filter(([, value]) => value != null && value !== ""));

export async function call(method, path, query = {}, body = undefined, patienceMs = PATIENCE_MS) {
  // The URL is relative, since a proxy may add a prefix. It starts from `location`, which holds no password.
  const url = new URL(`v1/${path}`, location.origin + location.pathname);
  url.search = queryOf(query);
  // `X-Requested-With` keeps the daemon from opening the browser's own prompt for a password.
  const headers = { "Content-Type": "application/json", "X-Requested-With": "console" };
  const { signIn } = state;
  let reply, answer;
  try {
    reply = await fetch(url, { method, headers, body: JSON.stringify(body), signal: AbortSignal.timeout(patienceMs) });
    answer = reply.status === 204 ? null : await reply.json();
  } catch {
    throw new Error("The daemon does not answer.");
  }
  if (reply.ok) return answer;
  // A call from before the latest sign-in says nothing of that.
  if (reply.status === 401 && state.session !== null && state.signIn === signIn) {
    state.signIn.hasExpired = Boolean(state.session);
    state.session = null;
    redraw();
  }
  throw Object.assign(new Error(answer.detail), { status: reply.status, field: answer.field });
}

// A run's `address` names that run alone. An `id` may mean a whole campaign.
export const onRun = (method, { app, id, address }, rest = "", query = {}, patienceMs = PATIENCE_MS) =>
  call(method, `campaigns/${encodeURIComponent(address ?? id)}${rest}`, { app, ...query }, undefined, patienceMs);

// Whether the call failed because the daemon or Redis is away, and not because it was refused.
export const isOutage = (error) => !(error.status < 500);
