// A campaign's history: who did what and when, the latest first, with each revision's text.

import { settingsOf, textsView } from "./campaign-view.js";
import { h } from "./dom.js";
import { card, empty, facts, prose } from "./parts.js";
import { joined, moment } from "./words.js";

const DEEDS = {
  save: "saved the draft", test: "sent a test", reject: "rejected the draft", approve: "approved it", delete: "deleted the draft",
  submit: "submitted it", edit: "edited it", pause: "paused it", resume: "resumed it", cancel: "cancelled it", retry: "retried it",
  winner: "chose the winner",
};
const WAYS = { command: "by a command", client: "by the Python client", backoffice: "by the back office" };

const revision = (content, segments) => h("details", h("summary", "Its text"), h("div.stack", textsView(content), facts(settingsOf(content, segments))));

function line(entry, at, segments) {
  const { who, via, action, time, run, note, content } = entry;
  return h("li", { key: at },
    h("p", h("strong", who), ` ${DEEDS[action] ?? action}`),
    h("p.quiet", joined(moment(time), WAYS[via], run?.includes("@") && run, entry.revision && `revision ${entry.revision}`)),
    note && h("p.said", { dir: "auto" }, action === "reject" ? note : prose(note)),
    content && revision(content, segments));
}

export const historyView = (entries, segments) =>
  card("History", entries.length ? h("ol.history", entries.map((entry, at) => line(entry, at, segments)).reverse()) : empty("Nothing is recorded", "An earlier version of geventpush submitted this campaign."));
