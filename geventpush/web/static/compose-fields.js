// The composer's controls. Each is bound to a path in `page.campaign`, and that path with dots is its id.

import { keyOf, noteChange, plainly } from "./compose-checks.js";
import { h } from "./dom.js";
import { get, set, textAt } from "./draft-document.js";
import { card, field, note, prose, select } from "./parts.js";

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
  return field({ id, error: error && plainly(error), ...words }, control);
}

// A card for these keys of the campaign. It shows those of their errors that stand at none of its fields.
export function section(page, title, keys, ...children) {
  return card(title, ...children, otherErrors(page, keys));
}

// The errors that have no place in this drawing yet: those of `keys`, or all.
export function otherErrors(page, keys) {
  const errors = Object.entries(page.errors).filter(([id, error]) => (keys?.includes(keyOf(id)) ?? true) && !page.placed.has(error));
  return errors.map(([, error]) => {
    page.placed.add(error);
    return h("div.fault", { role: "alert", tabindex: -1 }, note("bad", prose(error.replace(/^the draft: /i, ""))));
  });
}

export function textField(page, path, { label, hint, tag = "input", ...props }) {
  const oninput = ({ target }) => change(page, path, target.value);
  return boundField(page, path, { label, hint }, h(tag, { autocomplete: "off", value: textAt(page.campaign, path), oninput, ...props }));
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
  const amount = text.slice(0, text.length - unit.length);
  const write = (number, suffix) => {
    page.units[id] = suffix;
    change(page, path, number.trim() ? number + suffix : blank);
  };
  const input = h("input", { inputmode: "decimal", autocomplete: "off", placeholder, value: amount, oninput: ({ target }) => write(target.value, unit) });
  const drawn = boundField(page, path, { label, hint }, input);
  const beside = units.length > 1
    ? select({ "aria-label": `Unit of ${label.toLowerCase()}`, value: unit, onchange: ({ target }) => write(amount, target.value) }, units)
    : h("span", units[0][1]);
  drawn.children[1] = h("div.amount", input, beside);
  return drawn;
}

// A box that gives the path the value `on`, or removes it.
export const switchField = (page, path, label, on = true) =>
  h("label.check", h("input", { type: "checkbox", checked: get(page.campaign, path), onchange: ({ target }) => change(page, path, target.checked ? on : undefined) }), label);
