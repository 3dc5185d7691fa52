// The composer's first card: the campaign's name, its app, and a segment with its parameters.

import { paramLabel } from "./campaign-view.js";
import { noteChange } from "./compose-checks.js";
import { boundField, change, choiceField, plainNumber, section, textField } from "./compose-fields.js";
import { h } from "./dom.js";
import { get, textAt } from "./draft-document.js";
import { field, note, select } from "./parts.js";
import { hasApps } from "./session.js";
import { counted } from "./words.js";

// A campaign's id has only Latin letters, digits, dots, dashes and underscores. "Größer Sale!" becomes "Grosser-Sale".
export const idOf = (name) => name.normalize("NFKD").replace(/\p{M}/gu, "").replaceAll("ß", "ss").split(/[^\w.-]+/).filter(Boolean).join("-");

// Both are locked while a save is under way, since that settles them.
function nameFields(page) {
  const write = (key) => ({ target }) => {
    page[key] = target.value;
    delete page.errors.id;
    page.nameError = null;
    noteChange(page);
  };
  const id = idOf(page.name);
  const hint = !id || id === page.name.trim() ? "It cannot change once the draft is saved." : `It will be saved as ${id}.`;
  const words = { label: "Name", hint, ...(page.nameError && { error: page.nameError }) };
  return h("div.columns",
    boundField(page, ["id"], words, h("input", { autocomplete: "off", maxlength: 100, placeholder: "weekend-sale", readonly: page.isSaving, value: page.name, oninput: write("name") })),
    hasApps() && field({ id: "app", label: "App" }, select({ disabled: page.isSaving, value: page.app, onchange: write("app") }, page.choices.apps.map((app) => [app, app]))));
}

function paramField(page, name, param) {
  const path = ["audience", "params", name];
  const label = paramLabel(name, param);
  const usual = param.default === null ? [] : [["", `As usual: ${param.default}`]];
  if (param.choices.length) {
    const onchoose = (text) => change(page, path, param.choices.find((each) => String(each) === text));
    return choiceField(page, path, { label, onchoose }, [...usual, ...param.choices.map((each) => [String(each), String(each)])]);
  }
  if (param.type === "boolean") return choiceField(page, path, { label }, [...usual, ["true", "Yes"], ["false", "No"]]);
  // The daemon converts a parameter that has a type. Any other must be a number if the SQL compares it with one.
  const guess = (text) => (text === String(Number(text)) && Number.isFinite(Number(text)) ? Number(text) : text);
  const inputmode = { integer: "numeric", number: "decimal" }[param.type];
  const read = inputmode ? plainNumber : param.type ? String : guess;
  return textField(page, path, { label, type: param.type === "date" ? "date" : "text", inputmode, placeholder: param.default, read });
}

function segmentFields(page) {
  const devices = get(page.campaign, ["audience", "devices"]);
  if (Array.isArray(devices)) return h("p", `A list of ${counted(devices.length, "device")}, which a program gave.`);
  if (!page.segments.length) return note("warn", "There are no segments yet. Ask whoever runs geventpush to add one to its settings.");
  const segment = page.segments.find(({ name }) => name === textAt(page.campaign, ["audience", "segment"]));
  const onchoose = (name) => change(page, ["audience"], { segment: name });
  return h("div.columns.narrow",
    choiceField(page, ["audience", "segment"], { label: "Send to", onchoose }, page.segments.map(({ name, label }) => [name, label])),
    Object.entries(segment?.params ?? {}).map(([name, param]) => paramField(page, name, param)));
}

export const audienceCard = (page) => section(page, "Audience", ["id", "app", "audience"], !page.draft && nameFields(page), segmentFields(page));
