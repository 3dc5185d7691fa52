// Puts a campaign's schedule into words.

import { textAt } from "./draft-document.js";
import { inUnits } from "./words.js";

const WEEKDAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];
const ORDINALS = new Intl.PluralRules("en", { type: "ordinal" });
const ordinal = (day) => day + ({ one: "st", two: "nd", few: "rd" }[ORDINALS.select(day)] ?? "th");
// The last three fields of a cron, and their words. Not every month has a 29th.
export const DAYS = [
  ["* * *", "Every day"],
  ["* * 1-5", "Monday to Friday"],
  ...WEEKDAYS.map((name, at) => [`* * ${(at + 1) % 7}`, `Every ${name}`]),
  ...Array.from({ length: 28 }, (_, at) => [`${at + 1} * *`, `The ${ordinal(at + 1)} of each month`]),
];

// The days and the time of a cron, or null if the form's two fields cannot say it.
export function readCron(cron) {
  const [, minute, hour, days] = /^(\d\d?) (\d\d?) (.*)$/.exec(cron) ?? [];
  const words = DAYS.find(([each]) => each === days)?.[1];
  return words ? { days, words, time: `${hour.padStart(2, "0")}:${minute.padStart(2, "0")}` } : null;
}

// The time is that of the schedule's zone, so it is written as it stands and not in the browser's.
function dateWords(at) {
  const [, day, time] = /^(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d)(:00)?$/.exec(at) ?? [];
  return day ? `${new Date(day).toLocaleDateString([], { dateStyle: "full", timeZone: "UTC" })} at ${time}` : at;
}

export function scheduleWords(schedule) {
  const [cron, at, zone, grace] = ["cron", "at", "timezone", "grace"].map((key) => textAt(schedule, [key]));
  const simple = readCron(cron);
  const when = cron ? (simple ? `${simple.words} at ${simple.time}` : `By the cron ${cron}`) : dateWords(at);
  return `${when}${schedule.local ? ` by each user's own clock, or else in ${zone}` : zone && `, ${zone} time`}${grace && `, and up to ${inUnits(grace)} late`}`;
}

export const presentWords = (live) => (live.schedule ? scheduleWords(live.schedule) : "without a set time");

// The move that an edit makes, as the words for `from` and `to`, or null. `live` is the campaign as it is now.
export function moveOf(live, { schedule }) {
  const to = live && schedule && scheduleWords(schedule);
  return to && to !== presentWords(live) ? { from: presentWords(live), to } : null;
}
