const PATIENCE_MS = 15000;

export async function call(method, path, query = {}) {
  // The URL is relative, since a proxy may add a prefix. It starts from `location`, which holds no password.
  const url = new URL(`v1/${path}`, location.origin + location.pathname);
  url.search = new URLSearchParams(Object.entries(query).filter(([, value]) => value != null));
  let reply, body;
  try {
    reply = await fetch(url, { method, signal: AbortSignal.timeout(PATIENCE_MS) });
    body = await reply.json();
  } catch {
    throw new Error("The daemon does not answer.");
  }
  if (!reply.ok) throw Object.assign(new Error(body.detail), { status: reply.status });
  return body;
}

export const onRun = (method, { app, id }, rest = "", query = {}) =>
  call(method, `campaigns/${encodeURIComponent(id)}${rest}`, { app, ...query });
