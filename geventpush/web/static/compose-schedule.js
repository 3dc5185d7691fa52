// The composer's card for when a campaign goes out: now, later, at each user's local time, or again and again.

import { change, choiceField, section, switchField, textField } from "./compose-fields.js";
import { h } from "./dom.js";
import { get, tableAt, textAt } from "./draft-document.js";
import { field, select } from "./parts.js";

const WAYS = [
  ["now", "Now", "As soon as it is approved"],
  ["later", "Later", "At one moment for all"],
  ["local", "Local time", "By each user's own clock"],
  ["repeat", "Repeat", "Daily, weekly or monthly"],
];
const WEEKDAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];
const ordinal = (day) => day + ({ one: "st", two: "nd", few: "rd" }[new Intl.PluralRules("en", { type: "ordinal" }).select(day)] ?? "th");
// The last three fields of a cron, and their words. Not every month has a 29th.
const DAYS = [
  ["* * *", "Every day"],
  ["* * 1-5", "Monday to Friday"],
  ...WEEKDAYS.map((name, at) => [`* * ${(at + 1) % 7}`, `Every ${name}`]),
  ...Array.from({ length: 28 }, (_, at) => [`${at + 1} * *`, `The ${ordinal(at + 1)} of each month`]),
];
const OWN_ZONE = Intl.DateTimeFormat().resolvedOptions().timeZone;
const ZONES = [...new Set([OWN_ZONE, "UTC", ...Intl.supportedValuesOf("timeZone")])].map((zone) => [zone, zone.replaceAll("_", " ")]);

// The days and the time of a cron, or null if the form's two fields cannot say it.
export function readCron(cron) {
  const [, minute, hour, days] = /^(\d\d?) (\d\d?) (.*)$/.exec(cron) ?? [];
  const words = DAYS.find(([each]) => each === days)?.[1];
  return words ? { days, words, time: `${hour.padStart(2, "0")}:${minute.padStart(2, "0")}` } : null;
}

function wayOf(page) {
  if (!get(page.campaign, ["schedule"])) return "now";
  const schedule = tableAt(page.campaign, ["schedule"]);
  if ("cron" in schedule) return "repeat";
  return schedule.local ? "local" : "later";
}

// What was typed for one way comes back when that way is chosen again.
function chooseWay(page, way) {
  const { at, cron = "0 9 * * *", timezone = OWN_ZONE, grace } = Object.assign(page.oldSchedule, tableAt(page.campaign, ["schedule"]));
  const schedules = { later: { at }, local: { at, local: true }, repeat: { cron } };
  change(page, ["schedule"], schedules[way] && JSON.parse(JSON.stringify({ ...schedules[way], timezone, grace })));
}

function repeatFields(page) {
  const cron = textAt(page.campaign, ["schedule", "cron"]);
  const simple = !page.hasOwnCron && readCron(cron);
  const write = (days, time) => time && change(page, ["schedule", "cron"], `${time.split(":").map(Number).reverse().join(" ")} ${days}`);
  const chooseDays = ({ target }) => (page.hasOwnCron = !target.value) || write(target.value, simple?.time ?? "09:00");
  const oninput = ({ target }) => {
    page.hasOwnCron = true;
    change(page, ["schedule"], { ...page.campaign.schedule, cron: target.value });
  };
  return [
    field({ id: "days", label: "Days" }, select({ value: simple?.days ?? "", onchange: chooseDays }, [...DAYS, ["", "Other (cron)"]])),
    simple
      ? field({ id: "time", label: "Time" }, h("input", { key: "time", type: "time", value: simple.time, oninput: ({ target }) => write(simple.days, target.value) }))
      : textField(page, ["schedule", "cron"], { label: "Cron", hint: "Minute, hour, day, month and weekday.", oninput }),
  ];
}

function timeField(page) {
  const value = textAt(page.campaign, ["schedule", "at"]).replace(" ", "T");
  // A program may have written the time in a way that the browser's picker cannot show.
  const fits = /^(\d{4,}-\d\d-\d\dT\d\d:\d\d(:\d\d)?)?$/.test(value);
  return textField(page, ["schedule", "at"], { label: "Date and time", ...(fits && { type: "datetime-local", value }) });
}

export function scheduleCard(page) {
  const way = wayOf(page);
  const tile = ([value, name, words]) =>
    h("label.choice", h("input", { type: "radio", name: "way", "aria-label": name, checked: value === way, onchange: () => chooseWay(page, value) }),
      h("span", h("strong", name), h("span.hint", words)));
  const hint = get(page.campaign, ["schedule", "local"]) && "For users whose own zone is not known.";
  return section(page, "When", ["schedule"],
    h("fieldset.ways", h("legend.unseen", "When it goes out"), WAYS.map(tile)),
    way !== "now" && h("div.columns.narrow",
      way === "repeat" ? repeatFields(page) : timeField(page),
      choiceField(page, ["schedule", "timezone"], { label: "Time zone", hint }, ZONES)),
    way === "repeat" && switchField(page, ["schedule", "local"], "By each user's own clock"));
}
