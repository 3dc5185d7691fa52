// Looks up what happened to one user's devices, in every run that is kept.

import { call } from "./api.js";
import { byId, fill, make } from "./dom.js";
import { count, moment } from "./words.js";

const MOST_READ = 5000;
const MOST_SHOWN = 100;
let searches = 0;

function row({ run, id, platform, outcome, reason, time }) {
  const facts = [platform, id != null && `id ${id}`, reason, moment(time)].filter(Boolean).join(" · ");
  const name = make("span", "", make("span", `state ${outcome}`, outcome), " ", run);
  return make("li", "spread", name, make("span", "quiet", facts));
}

function verdict(user, found, hasMore) {
  if (!found) return `No result is kept for user ${user}. A device that is still pending has none yet.`;
  const some = found > MOST_SHOWN ? `; these are ${MOST_SHOWN}` : "";
  const results = `${hasMore ? "Over " : ""}${count(found)} ${found === 1 ? "result" : "results"}`;
  return `${results} for user ${user}${some}. Accepted means that the provider took it, which is no proof of delivery.`;
}

export async function lookUp(event) {
  event.preventDefault();
  const [user, search] = [byId("user").value.trim(), ++searches];
  const found = [];
  let cursor = null;
  fill(byId("found"), "Searching…");
  fill(byId("devices"));
  try {
    do {
      const page = await call("GET", "results", { user, cursor, limit: 1000 });
      if (search !== searches) return;
      found.push(...page.items);
      cursor = page.next;
    } while (cursor && found.length < MOST_READ);
  } catch (error) {
    if (search === searches) fill(byId("found"), error.message);
    return;
  }
  found.sort((one, other) => Date.parse(other.time) - Date.parse(one.time));
  fill(byId("found"), verdict(user, found.length, cursor));
  fill(byId("devices"), ...found.slice(0, MOST_SHOWN).map(row));
}
