// A campaign's history: who did what and when, the latest first, with each revision's text.

import { h } from "./dom.js";
import { messageView } from "./message.js";
import { card, empty, facts, prose } from "./parts.js";
import { capitalised, joined, moment } from "./words.js";

const DEEDS = {
  save: "saved the draft", test: "sent a test", reject: "rejected the draft", approve: "approved it", delete: "deleted the draft",
  submit: "submitted it", edit: "edited it", pause: "paused it", resume: "resumed it", cancel: "cancelled it", retry: "retried it",
  winner: "chose the winner",
};
const WAYS = { command: "by a command", client: "by the Python client", backoffice: "by the back office" };

function revision({ message, variants = {}, id, app, ...settings }) {
  const inWords = (value) => (value?.constructor === Object ? Object.entries(value).map(([name, each]) => `${name}: ${inWords(each)}`).join(", ") : String(value));
  return h("details", h("summary", "Its text"), h("div.stack",
    messageView(message),
    Object.entries(variants ?? {}).map(([name, each]) => [h("h3", `Variant ${name}`), messageView(each?.message)]),
    facts(Object.fromEntries(Object.entries(settings).map(([name, value]) => [capitalised(name.replaceAll("_", " ")), inWords(value)])))));
}

function line(entry, at) {
  const { who, via, action, time, run, note, content } = entry;
  return h("li", { key: at },
    h("p", h("strong", who), ` ${DEEDS[action] ?? action}`),
    h("p.quiet", joined(moment(time), WAYS[via], run?.includes("@") && run, entry.revision && `revision ${entry.revision}`)),
    note && h("p.said", { dir: "auto" }, action === "reject" ? note : prose(note)),
    content && revision(content));
}

export const historyView = (entries) =>
  card("History", entries.length ? h("ol.history", entries.map(line).reverse()) : empty("Nothing is recorded", "An earlier version of geventpush submitted this campaign."));
