// The pieces that screens are built from. controls.css has their look.

import { h } from "./dom.js";
import { icon } from "./icons.js";
import { count, moment, percent } from "./words.js";

// A screen's title. `back` is a link above it, as [address, text], and `beside` stands next to the title.
export const heading = ({ title, back, beside, lead, actions }) =>
  h("div.heading",
    h("div",
      back && h("a.back", { href: back[0] }, icon("back"), back[1]),
      h("div.row", h("h1", { tabindex: -1, dir: "auto" }, title), beside),
      lead && h("p.quiet", lead)),
    h("div.actions", actions));

export const card = (title, ...children) => h("section.card.stack", title && h("h2", title), ...children);

// `kind` is good, info, warn or bad; a badge may also have none.
export const badge = (kind, text) => h("span.badge", { class: kind }, text);
export const note = (kind, ...children) => h("div.note", { class: kind }, icon(kind), h("div", ...children));

// The daemon's sentences put names between backticks, and give times in UTC.
const inOwnZone = (text) => text.replace(/(\d{4}-\d\d-\d\d)[T ](\d\d:[\d:.]+)(?:Z| UTC)/g, (_, day, time) => moment(`${day}T${time}Z`));
export const prose = (text) => text.split(/`([^`]+)`/).map((part, at) => (at % 2 ? h("code", part) : inOwnZone(part)));

export const empty = (title, ...children) => h("div.empty", h("p.title", title), h("p.quiet", ...children));

// A control with its label, hint and error, tied together for screen readers.
export function field({ id, label, hint, error }, control) {
  const described = [hint && `${id}-hint`, error && `${id}-error`].filter(Boolean).join(" ") || null;
  Object.assign(control.props, { id, "aria-describedby": described, "aria-invalid": error ? true : null });
  return h("div.field",
    h("label", { for: id }, label),
    control,
    hint && h("p.hint", { id: `${id}-hint` }, hint),
    error && h("p.error", { id: `${id}-error`, role: "alert" }, prose(error)));
}

// `options` are [value, text].
export const select = (props, options) => h("select", props, options.map(([value, text]) => h("option", { value }, text)));

// Links that look like tabs. Each is [address, text, whether it is the present one].
export const tabs = (label, links) =>
  h("nav.tabs", { "aria-label": label }, links.map(([href, text, isCurrent]) => h("a", { href, "aria-current": isCurrent && "page" }, text)));

// Each of `columns` is [heading, a function from an item to its cell, a class]. The class `number` aligns right.
// The first cell names its row. On a phone, each row becomes a block in which the other cells carry their headings.
export function table(label, columns, items, keyOf = (_, at) => at) {
  const shown = columns.filter(Boolean);
  const cell = (item, [name, content, kind], at) =>
    at ? h("td", { class: kind, "data-label": name }, content(item)) : h("th", { class: kind, scope: "row" }, content(item));
  return h("table.table", { "aria-label": label },
    h("thead", h("tr", shown.map(([name, , kind]) => h("th", { class: kind, scope: "col" }, name)))),
    h("tbody", items.map((item, at) => h("tr", { key: keyOf(item, at) }, shown.map((column, place) => cell(item, column, place))))));
}

// A list of [words, number], each with its share of `total`.
export const shares = (label, total, lines) =>
  h("ul.counts", { "aria-label": label }, lines.map(([words, number]) => h("li", h("span", words), h("span", count(number)), h("span.quiet", percent(number / total)))));

const pair = ([name, value]) => (value || value === 0) && h("div", h("dt", name), h("dd", value));

// Names with their values, as lines or as large figures. A name without a value is left out.
export const facts = (values) => h("dl.facts", Object.entries(values).map(pair));
export const figures = (values) => h("dl.figures", Object.entries(values).map(pair));
