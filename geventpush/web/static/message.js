// Shows a message as it was written: its text in every language, and all else that it carries.

import { h } from "./dom.js";
import { facts } from "./parts.js";
import { capitalised, languageName, span } from "./words.js";

const text = (label, { title, body }) =>
  h("div.bubble", label && h("p.quiet", label), title && h("strong", { dir: "auto" }, title), body && h("p", { dir: "auto" }, body));

const shown = (value) => (typeof value === "object" ? h("pre", JSON.stringify(value, null, 1)) : String(value));

// The image is named and not loaded, since the console loads nothing from other hosts.
// A draft's history may hold anything that its author saved, so no part is taken for granted.
export function messageView(message) {
  const { title, body, languages, data, ttl, silent, ...rest } = message ?? {};
  const translations = Object.entries(languages ?? {});
  const options = { ...rest, silent: silent && "Yes: it shows nothing", kept_for: typeof ttl === "number" ? span(ttl) : ttl };
  const lines = [
    ...Object.entries(options).filter(([, value]) => value !== false && value != null).map(([name, value]) => [capitalised(name.replaceAll("_", " ")), shown(value)]),
    ...Object.entries(data ?? {}).map(([name, value]) => [name === "url" ? "Link" : `Data: ${name}`, shown(value)]),
  ];
  return h("div.message",
    (title || body) && text(translations.length > 0 && "Default text", { title, body }),
    translations.map(([tag, each]) => text(`${languageName(tag)} (${tag})`, { title, body, ...each })),
    lines.length > 0 && facts(Object.fromEntries(lines)));
}
