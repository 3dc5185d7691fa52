// The console's entry point. It polls the daemon once a second, while the page is in view.

import { call } from "./api.js";
import { byId, fill, make, tell } from "./dom.js";
import { showList } from "./list.js";
import { lookUp } from "./lookup.js";
import { readRun, showRun, wireButtons } from "./run.js";
import { isUrgent, moment } from "./words.js";

const EVERY_MS = 1000;
const PAGE = 25;
const MOST_LISTED = 1000;

let limit = PAGE;
let readings = 0;
let timer, fallback, heardAt;

function named() {
  const link = new URLSearchParams(location.hash.slice(1));
  return link.get("id") && { app: link.get("app"), id: link.get("id") };
}

function daemonRow({ name, version, started_at: startedAt, pool, busy }) {
  const facts = `${busy} of ${pool} busy · version ${version} · since ${moment(startedAt)}`;
  return make("li", "spread", make("span", "", name), make("span", "quiet", facts));
}

async function read() {
  const [runs, daemons] = await Promise.all([call("GET", "campaigns", { limit }), call("GET", "daemons")]);
  // The campaign is chosen only once, so that the one under the buttons never changes by itself.
  const campaigns = runs.items.filter((run) => !isUrgent(run));
  fallback ??= campaigns.find((run) => run.state === "sending") ?? campaigns[0];
  const chosen = named() || fallback || runs.items[0];
  try {
    return { runs, daemons, chosen, reading: chosen && (await readRun(chosen)) };
  } catch (error) {
    if (!(error.status < 500)) throw error;
    fallback = undefined;
    return { runs, daemons, chosen, missing: error.message };
  }
}

async function refresh() {
  const number = ++readings;
  clearTimeout(timer);
  const { runs, daemons, chosen, reading, missing, error } = await read().catch((error) => ({ error }));
  if (number !== readings) return;
  if (!document.hidden) timer = setTimeout(refresh, EVERY_MS);
  fill(byId("link"), error ? "Not live" : "Live");
  if (error) {
    tell(byId("trouble"), `${error.message}${heardAt ? ` The figures are from ${moment(heardAt)}.` : ""}`);
    return;
  }
  heardAt = Date.now();
  tell(byId("trouble"), missing);
  showList(runs.items, chosen);
  byId("more").hidden = !runs.next || limit >= MOST_LISTED;
  showRun(reading);
  fill(byId("daemons"), ...daemons.items.map(daemonRow));
}

wireButtons(refresh);
byId("find").onsubmit = lookUp;
byId("more").onclick = () => {
  limit = Math.min(limit * 2, MOST_LISTED);
  refresh();
};
addEventListener("hashchange", () => refresh().then(() => byId("run-title").focus()));
document.addEventListener("visibilitychange", refresh);
refresh();
