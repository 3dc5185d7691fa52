// Shows all that a draft says, for its approver. A key that has no words here is shown as it is, never left out.

import { paramLabel } from "./compose-audience.js";
import { variantName, versionName } from "./compose-message.js";
import { readCron } from "./compose-schedule.js";
import { h } from "./dom.js";
import { get, isTable, tableAt, textAt, variantsOf, wholeMessage } from "./draft-document.js";
import { notification, sizeOf } from "./draft-preview.js";
import { messageView } from "./message.js";
import { card, facts } from "./parts.js";
import { capitalised, counted } from "./words.js";

const raw = (value) => (typeof value === "object" ? JSON.stringify(value) : String(value));
const others = (rest) => Object.fromEntries(Object.entries(rest).map(([key, value]) => [capitalised(key.replaceAll("_", " ")), raw(value)]));

export function audienceWords({ segment: name, params, devices, ...rest }, segments) {
  const segment = segments.find((each) => each.name === name);
  const values = Object.keys({ ...segment?.params, ...params }).map((key) => `${paramLabel(key, segment?.params[key])}: ${raw(params?.[key] ?? segment?.params[key]?.default ?? "none")}`);
  const lines = [...values, ...Object.entries(others(rest)).map((pair) => pair.join(": "))];
  const label = Array.isArray(devices) ? `A list of ${counted(devices.length, "device")}` : raw(segment?.label ?? name ?? "Not chosen");
  return [h("strong", label), lines.map((line) => h("p", line))];
}

export function scheduleWords(schedule) {
  if (!isTable(schedule)) return "As soon as it is approved";
  const cron = readCron(textAt(schedule, ["cron"]));
  const when = schedule.cron ? (cron ? `${cron.words} at ${cron.time}` : `By the cron ${raw(schedule.cron)}`) : textAt(schedule, ["at"]).replace(/(\d)T(\d)/, "$1 $2");
  const zone = textAt(schedule, ["timezone"]);
  return `${when}${schedule.local ? ` by each user's own clock, or else in ${zone}` : zone && `, ${zone} time`}${schedule.grace ? `, and up to ${raw(schedule.grace)} late` : ""}`;
}

// `live` is the campaign as it is now, if the draft edits one.
export function summaryCard({ draft, segments, choices, live }) {
  const campaign = { ...live, ...draft.campaign };
  const { id, app, message, variants, audience, schedule, category, rate, canary, control, goal, winner, track, ...rest } = campaign;
  const text = (...path) => textAt(campaign, path);
  const weights = variantsOf(campaign).map((name) => [name, textAt(live ?? campaign, ["variants", name, "weight"]) || "1"]);
  return card("The campaign", facts({
    Audience: isTable(audience) ? audienceWords(audience, segments) : live && "As it was sent",
    When: (!live || schedule) && scheduleWords(schedule),
    Category: text("category") || choices.categories.find((each) => each.default)?.name,
    Rate: [text("rate") || "unlimited", live && text("rate") !== (live.rate ?? "unlimited") && text("rate") && ` (now ${live.rate ?? "unlimited"})`],
    Canary: canary && `${text("canary")}${text("canary").includes("%") ? " of users" : " devices"} first, then a pause`,
    Variants: weights.map(([name, weight]) => `${variantName(name)}${weight === "1" ? "" : ` (weight ${weight})`}`).join(", "),
    "Control group": text("control"),
    Goal: goal && `${text("goal", "name") || text("goal")} within ${text("goal", "within") || "24h"}`,
    Winner: winner && `Tested on ${text("winner", "test")}, and chosen by ${text("winner", "by") || "goal"} after ${text("winner", "after")}`,
    Opens: track && "Counted",
    ...others(rest),
    "Written by": draft.authors.join(", "),
  }));
}

function written(campaign) {
  const names = variantsOf(campaign);
  return h("div.stack", names.length ? names.map((name) => [h("h3", variantName(name)), messageView(wholeMessage(campaign, name))]) : messageView(tableAt(campaign, ["message"])));
}

function version(app, sample) {
  const { title, body, image, data: { url, ...data } = {}, ...rest } = sample.message;
  return h("li",
    h("h3", versionName(sample)),
    notification(app, sample.message),
    messageView({ link: url, ...rest, data }),
    sizeOf(sample));
}

// A sample shows a text for one user, so the text as it is written, with all its conditions, is there too.
export function versionsCard({ draft, preview, live }) {
  const isPersonal = /\{[{%]/.test(JSON.stringify([get(draft.campaign, ["message"]), get(draft.campaign, ["variants"])]));
  return h("div", { id: "versions" }, card("What they get",
    preview ? h("ul.versions", preview.samples.map((sample) => version(draft.app, sample))) : written(draft.campaign),
    preview && isPersonal && h("details", h("summary", "As it is written, before each user's values are filled in"), written(draft.campaign)),
    live && h("details", { open: true }, h("summary", "What it replaces"), written(live))));
}
