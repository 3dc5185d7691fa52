// The composer's controls. Each is bound to a path in `page.campaign`, and that path with dots is its id.

import { keyOf, noteChange } from "./compose-checks.js";
import { h } from "./dom.js";
import { get, set, textAt } from "./draft-document.js";
import { card, field, note, prose, select } from "./parts.js";
import { fieldName, plainError } from "./rewording.js";

export function change(page, path, value) {
  set(page.campaign, path, value);
  delete page.errors[path.join(".")];
  noteChange(page);
}

const errorAt = (page, id) => Object.entries(page.errors).find(([at]) => at.toLowerCase() === id.toLowerCase())?.[1];

// A field with the error of its path. `page.placed` collects the errors that have found a field in this drawing.
export function boundField(page, path, words, control) {
  const id = path.join(".");
  const error = errorAt(page, id);
  page.placed.add(error);
  return field({ id, error: error && plainError(error), ...words }, control);
}

// A card for these keys of the campaign. It shows those of their errors that stand at none of its fields.
export function section(page, title, keys, ...children) {
  return card(title, ...children, otherErrors(page, keys));
}

// The errors that have no place in this drawing yet: those of `keys`, or all.
export function otherErrors(page, keys) {
  const errors = Object.entries(page.errors).filter(([id, error]) => (keys?.includes(keyOf(id)) ?? true) && !page.placed.has(error));
  return errors.map(([id, error]) => {
    page.placed.add(error);
    return h("div.fault", { role: "alert", tabindex: -1 }, note("bad", h("strong", `${fieldName(id.split("."))}: `), prose(plainError(error))));
  });
}

// A number as people type it, such as "1,000" or "1,5", in the spelling that the daemon reads.
export function plainNumber(typed) {
  const text = typed.replace(/\s/g, "");
  return /^[1-9]\d{0,2}(,\d{3})+$/.test(text) ? text.replaceAll(",", "") : text.replace(/^(\d+),(\d\d?)$/, "$1.$2");
}

// The draft may hold a value in another spelling than was typed. The field keeps the typed one until the value changes.
function changeTyped(page, path, typed, value) {
  change(page, path, value);
  page.spellings[path.join(".")] = { typed, text: textAt(page.campaign, path) };
}

function asTyped(page, path) {
  const spelling = page.spellings[path.join(".")];
  return spelling?.text === textAt(page.campaign, path) ? spelling.typed : null;
}

// `read` turns what is typed into the draft's value.
export function textField(page, path, { label, hint, tag = "input", read = String, ...props }) {
  const oninput = ({ target }) => changeTyped(page, path, target.value, read(target.value));
  return boundField(page, path, { label, hint }, h(tag, { autocomplete: "off", value: asTyped(page, path) ?? textAt(page.campaign, path), oninput, ...props }));
}

// A value that is none of `options` is added to them, so that the form never hides what the draft says.
export function choiceField(page, path, { label, hint, onchoose = (value) => change(page, path, value) }, options) {
  const value = textAt(page.campaign, path);
  const all = options.some(([each]) => each === value) ? options : [[value, value || "Choose…"], ...options];
  return boundField(page, path, { label, hint }, select({ value, onchange: ({ target }) => onchoose(target.value) }, all));
}

// A number with a unit, such as 500/s. `units` are [suffix, words], and `blank` is what no number stands for.
export function amountField(page, path, { label, hint, placeholder, blank = "" }, units) {
  const id = path.join(".");
  const text = textAt(page.campaign, path) === blank ? "" : textAt(page.campaign, path);
  const unit = text ? units.findLast(([suffix]) => text.endsWith(suffix))?.[0] : (page.units[id] ?? units[0][0]);
  if (unit === undefined) return textField(page, path, { label, hint });
  const amount = asTyped(page, path) ?? text.slice(0, text.length - unit.length);
  const write = (typed, suffix) => {
    page.units[id] = suffix;
    changeTyped(page, path, typed, typed.trim() ? plainNumber(suffix === "%" ? typed.replace("%", "") : typed) + suffix : blank);
  };
  // A typed % chooses that unit, if the field has it.
  const oninput = ({ target }) => write(target.value, target.value.includes("%") && units.some(([suffix]) => suffix === "%") ? "%" : unit);
  const input = h("input", { inputmode: "decimal", autocomplete: "off", placeholder, value: amount, oninput });
  const drawn = boundField(page, path, { label, hint }, input);
  const beside = units.length > 1
    ? select({ "aria-label": `Unit of ${label.toLowerCase()}`, value: unit, onchange: ({ target }) => write(amount.replace("%", ""), target.value) }, units)
    : h("span", units[0][1]);
  drawn.children[1] = h("div.amount", input, beside);
  return drawn;
}

// A box that gives the path the value `on`, or removes it.
export const switchField = (page, path, label, on = true) =>
  h("label.check", h("input", { type: "checkbox", checked: get(page.campaign, path), onchange: ({ target }) => change(page, path, target.checked ? on : undefined) }), label);
