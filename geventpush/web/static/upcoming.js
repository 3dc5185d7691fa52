// What is coming up: the campaigns that have yet to start, and each schedule's next run, day by day.

import { newCampaignLink } from "./campaigns.js";
import { h } from "./dom.js";
import { card, empty, heading, table } from "./parts.js";
import { appColumn, keyOf, nameColumn, pager, readRuns, stateColumn } from "./run-table.js";
import { isSchedule } from "./status.js";
import { span } from "./words.js";

const DAY = new Intl.DateTimeFormat([], { dateStyle: "full" });
const TIME = new Intl.DateTimeFormat([], { timeStyle: "short" });

const dueAt = (run) => new Date((isSchedule(run) && run.next_run) || run.due_at || run.created_at);
const dayOf = (run) => DAY.format(dueAt(run));

function time(run) {
  const seconds = (dueAt(run) - Date.now()) / 1000;
  return [TIME.format(dueAt(run)), h("p.quiet", seconds > 0 ? `in ${span(seconds)}` : "due now")];
}

const day = ([name, runs]) => card(name, table(name, [nameColumn, appColumn(), stateColumn, ["Due", time, "number"]], runs, keyOf));

export const upcomingScreen = {
  title: () => "Coming up",
  everyMs: 2000,
  start: () => ({ cursors: [] }),
  read: (page) => readRuns(page, { upcoming: true }),
  view: (page) => [
    heading({ title: "Coming up", lead: `Times are in your own zone, ${TIME.resolvedOptions().timeZone}.`, actions: newCampaignLink() }),
    page.runs.length
      ? h("div.stack.days", [...Map.groupBy(page.runs, dayOf)].map(day))
      : card(null, empty("Nothing is scheduled", "Campaigns for a later time, and those that repeat, appear here.")),
    pager(page),
  ],
};
