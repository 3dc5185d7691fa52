// Shows a campaign as it was written, for its approver, its page and its history.
// A draft may hold anything that a program saved. A key that has no words here is shown as it is, never left out.

import { h } from "./dom.js";
import { isTable, tableAt, textAt, variantsOf, wholeMessage } from "./draft-document.js";
import { messageView } from "./message.js";
import { labelOf } from "./rewording.js";
import { scheduleWords } from "./schedule-words.js";
import { capitalised, counted, inUnits, raw, variantName } from "./words.js";

export const paramLabel = (name, param) => param?.label ?? capitalised(name.replaceAll("_", " "));

const others = (rest) => Object.entries(rest).map(([key, value]) => [labelOf(key), raw(value)]);

function audienceWords({ segment: name, params, devices, ...rest }, segments) {
  const segment = segments.find((each) => each.name === name);
  const values = Object.keys({ ...segment?.params, ...params }).map((key) => [paramLabel(key, segment?.params[key]), raw(params?.[key] ?? segment?.params[key]?.default ?? "none")]);
  const label = Array.isArray(devices) ? `A list of ${counted(devices.length, "device")}` : (segment?.label ?? name);
  return [label && h("strong", raw(label)), [...values, ...others(rest)].map((pair) => h("p", pair.join(": ")))];
}

// All but the text, for `facts`. What the campaign does not set has no value.
export function settingsOf(campaign, segments) {
  const { id, app, message, variants, audience, schedule, category, rate, canary, expires_after, control, goal, winner, track, ...rest } = campaign;
  const text = (...path) => textAt(campaign, path);
  const weighted = (name) => variantName(name) + (["", "1"].includes(text("variants", name, "weight")) ? "" : ` (weight ${text("variants", name, "weight")})`);
  return {
    Audience: isTable(audience) && audienceWords(audience, segments),
    When: isTable(schedule) && scheduleWords(schedule),
    Category: text("category"),
    Rate: text("rate"),
    Canary: canary ? `${text("canary")}${text("canary").includes("%") ? " of users" : " devices"} first, then a pause` : null,
    "Give up after": inUnits(text("expires_after")),
    Variants: variantsOf(campaign).map(weighted).join(", "),
    "Control group": text("control"),
    Goal: goal && `${text("goal", "name") || text("goal")}, within ${inUnits(text("goal", "within") || "24h")}`,
    Winner: winner && `Tested on ${text("winner", "test")}, and chosen by ${text("winner", "by") === "opens" ? "opens" : "the goal"} after ${inUnits(text("winner", "after"))}`,
    Opens: track && "Counted",
    ...Object.fromEntries(others(rest)),
  };
}

export function textsView(campaign) {
  const names = variantsOf(campaign);
  return h("div.stack", names.length ? names.map((name) => [h("h3", variantName(name)), messageView(wholeMessage(campaign, name))]) : messageView(tableAt(campaign, ["message"])));
}
