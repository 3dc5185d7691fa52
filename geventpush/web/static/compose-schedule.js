// The composer's card for when a campaign goes out: now, later, at each user's local time, or again and again.

import { isMoved, repeats } from "./compose-edit.js";
import { change, choiceField, section, switchField, textField } from "./compose-fields.js";
import { h } from "./dom.js";
import { get, tableAt, textAt } from "./draft-document.js";
import { field, select } from "./parts.js";
import { DAYS, presentWords, readCron } from "./schedule-words.js";

const WAYS = [
  ["now", "Now", "As soon as it is approved"],
  ["later", "Later", "At one moment for all"],
  ["local", "Local time", "By each user's own clock"],
  ["repeat", "Repeat", "Daily, weekly or monthly"],
];
const OWN_ZONE = Intl.DateTimeFormat().resolvedOptions().timeZone;
const ZONES = [...new Set([OWN_ZONE, "UTC", ...Intl.supportedValuesOf("timeZone")])].map((zone) => [zone, zone.replaceAll("_", " ")]);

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

// An edit can neither remove a schedule nor change between one time and a cron.
function waysOf({ live }) {
  if (!live) return WAYS;
  return WAYS.filter(([way]) => (way === "now" ? !live.schedule : (way === "repeat") === repeats(live)));
}

function presentTime(page) {
  const keep = () => change(page, ["schedule"], structuredClone(page.live.schedule));
  return h("div.spread",
    h("p.quiet", `At present: ${presentWords(page.live)}`),
    isMoved(page) && h("button.small", { type: "button", onclick: keep }, "Do not move it"));
}

export function scheduleCard(page) {
  const way = wayOf(page);
  const ways = waysOf(page);
  const tile = ([value, name, words]) =>
    h("label.choice", h("input", { type: "radio", name: "way", "aria-label": name, checked: value === way, onchange: () => chooseWay(page, value) }),
      h("span", h("strong", name), h("span.hint", words)));
  const hint = get(page.campaign, ["schedule", "local"]) && "For users whose own zone is not known.";
  return section(page, "When", ["schedule"],
    page.live && presentTime(page),
    ways.length > 1 && h("fieldset.ways", h("legend.unseen", "When it goes out"), ways.map(tile)),
    way !== "now" && h("div.columns.narrow",
      way === "repeat" ? repeatFields(page) : timeField(page),
      choiceField(page, ["schedule", "timezone"], { label: "Time zone", hint }, ZONES)),
    way === "repeat" && switchField(page, ["schedule", "local"], "By each user's own clock"));
}
