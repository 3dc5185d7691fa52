// The composer's card for the text, in each variant and language, with its image and link.

import { ask } from "./actions.js";
import { noteChange } from "./compose-checks.js";
import { change, plainNumber, section, textField } from "./compose-fields.js";
import { h } from "./dom.js";
import { get, isTable, languagesOf, messagePath, messagePaths, set, tableAt, textAt, variantsOf, wholeMessage } from "./draft-document.js";
import { icon } from "./icons.js";
import { messageView } from "./message.js";
import { labelOf } from "./rewording.js";
import { languageName, variantName } from "./words.js";

const MAX_VARIANTS = 20;
const OWN_KEYS = ["title", "body", "image", "data", "languages"];
const NOT_FOR_TEXT = ["id", "token", "platform", "registered_at", "language", "timezone"];
const LANGUAGES = ("ar bg bn ca cs da de el en en-GB es es-MX et fa fi fr fr-CA he hi hr hu id it ja ko lt lv ms nb nl pl pt pt-BR pt-PT " +
  "ro ru sk sl sr sv sw ta th tl tr uk ur vi zh-Hans zh-Hant").split(" ");

// The variant and the language that the form shows. Either may have been removed since it was chosen.
export function shownVersion({ campaign, variant, language }) {
  const variants = variantsOf(campaign);
  return { variant: variants.includes(variant) ? variant : (variants[0] ?? null), language: languagesOf(campaign).includes(language) ? language : "default" };
}

// A new variant starts as a copy of the one that is shown. The first moves the text out of the shared message.
function addVariant(page, shown) {
  const { campaign } = page;
  if (shown === null) {
    const own = Object.entries(tableAt(campaign, ["message"])).filter(([key]) => OWN_KEYS.includes(key));
    OWN_KEYS.forEach((key) => set(campaign, ["message", key], undefined));
    campaign.variants = { a: { message: Object.fromEntries(own) } };
  }
  page.variant = [..."abcdefghijklmnopqrstuvwxyz"].find((name) => !variantsOf(campaign).some((each) => each.toLowerCase() === name));
  change(page, messagePath(page.variant), structuredClone(tableAt(campaign, messagePath(shown ?? "a"))));
}

function removeVariant({ campaign }, name) {
  delete campaign.variants[name];
  if (variantsOf(campaign).length > 1) return;
  campaign.message = wholeMessage(campaign, variantsOf(campaign)[0]);
  delete campaign.variants;
  delete campaign.winner;
}

function addLanguage(page) {
  const paths = messagePaths(page.campaign);
  const tag = page.newLanguage;
  if (!tag) return;
  Object.assign(page, { language: tag, newLanguage: "" });
  for (const path of paths.length > 1 ? paths.slice(1) : paths) change(page, [...path, "languages", tag], {});
}

function removeButton(page, what, text, remove) {
  const onclick = async () => {
    if (!(await ask({ title: `Remove ${what}?`, text, button: "Remove", isDangerous: true }))) return;
    remove();
    noteChange(page);
  };
  return h("button.small.plain.danger", { type: "button", onclick }, `Remove ${what}`);
}

function tab(page, text, isShown, part, show) {
  const hasError = Object.keys(page.errors).some((id) => part && `${id}.`.toLowerCase().includes(`${part}.`.toLowerCase()));
  return h("button", { type: "button", "aria-pressed": isShown, onclick: show }, text, hasError && h("span.flag", icon("bad"), h("span.unseen", "has an error")));
}

function variantTabs(page, { variant }) {
  const names = variantsOf(page.campaign);
  const add = !page.isTextOnly && names.length < MAX_VARIANTS &&
    h("button.small", { type: "button", onclick: () => addVariant(page, variant) }, icon("plus"), "Add a variant");
  return h("div.spread",
    names.length
      ? h("div.pills", { role: "group", "aria-label": "Variants" }, names.map((name) => tab(page, variantName(name), name === variant, `variants.${name}`, () => (page.variant = name))))
      : !page.isTextOnly && h("p.hint", "To compare two texts, add a variant. Each user gets one of them."),
    add);
}

function languageTabs(page, { language }) {
  const tags = languagesOf(page.campaign);
  const unused = LANGUAGES.filter((tag) => !tags.includes(tag)).sort((a, b) => languageName(a).localeCompare(languageName(b)));
  return h("div.spread.languages",
    h("div.tabs", { role: "group", "aria-label": "Languages" },
      tab(page, "Default text", language === "default", null, () => (page.language = "default")),
      tags.map((tag) => tab(page, languageName(tag), tag === language, `languages.${tag}`, () => (page.language = tag)))),
    h("div.adder",
      h("select", { "aria-label": "Another language", value: page.newLanguage, onchange: ({ target }) => (page.newLanguage = target.value) },
        h("option", { value: "" }, "Another language…"), unused.map((tag) => h("option", { key: tag, value: tag }, languageName(tag)))),
      h("button.small", { type: "button", class: page.newLanguage && "primary", "aria-label": "Add the language", "aria-disabled": !page.newLanguage, onclick: () => addLanguage(page) }, "Add")));
}

function insertColumn(column, id) {
  const control = document.getElementById(id);
  control.focus();
  control.setRangeText(`{{ ${column} }}`, control.selectionStart, control.selectionEnd, "end");
  control.dispatchEvent(new Event("input"));
}

// A button puts its column into the one of the shown fields, `paths`, that was used last, or else into the first.
function columnButtons(page, paths) {
  const columns = page.columns.filter((name) => !NOT_FOR_TEXT.includes(name));
  if (!columns.length) return !page.isTextOnly && h("p.hint", "Once the audience is chosen, you can put its columns into the text, such as a first name.");
  const path = paths.find((each) => each.join(".") === page.lastText) ?? paths[0];
  return h("div.row", { role: "group", "aria-label": "Columns of the audience" }, h("span.hint", `Insert into the ${labelOf(path.at(-1)).toLowerCase()}`),
    columns.map((name) => h("button.chip", { type: "button", onclick: () => insertColumn(name, path.join(".")) }, name)));
}

// A copied campaign may carry more than the form has fields for. That is sent too, so it is shown.
function extras({ title, body, image, languages, data, ...rest }) {
  const { url, ...more } = isTable(data) ? data : {};
  return Object.keys({ ...rest, ...more }).length > 0 && h("details", h("summary", "What else it carries"), messageView({ ...rest, data: more }));
}

const trimmed = (text) => text.trim();

// What is allowed, and is likely a slip.
function doubt(keys, text) {
  const [braced, column] = /(?<!\{)\{ *(\w+) *\}(?!\})/.exec(text) ?? [];
  if (braced) return h("span.doubt", `Everyone would see ${braced} as it stands. A column takes two braces: {{ ${column} }}.`);
  return keys.at(-1) === "url" && /^[\w-]+(\.[\w-]+)+(\/|$)/.test(text) ? h("span.doubt", "A link to a website starts with https://.") : null;
}

export function messageCard(page) {
  const { campaign } = page;
  const shown = shownVersion(page);
  const { variant, language } = shown;
  const root = messagePath(variant);
  const within = language === "default" ? [] : ["languages", language];
  const whole = wholeMessage(campaign, variant);
  // An empty field shows what is sent in its place: the shared message's text, or the default language's.
  const input = (keys, props) => {
    const path = [...root, ...keys];
    const placeholder = textAt(whole, keys) || textAt(whole, keys.slice(within.length)) || props.placeholder;
    // Tabbing through a field, on the way to the columns, is no use of it.
    const use = ({ key }) => ["Tab", "Shift"].includes(key) || (page.lastText = path.join("."));
    return textField(page, path, { ...props, hint: doubt(keys, textAt(campaign, path)) ?? props.hint, placeholder, key: path.join("."), dir: "auto", onpointerdown: use, onkeydown: use });
  };
  const lacksColumn = within.length > 0 && page.columns.length > 0 && !page.columns.includes("language");
  const dropLanguage = () => messagePaths(campaign).forEach((path) => set(campaign, [...path, "languages", language], undefined));
  return section(page, "Message", ["message", "variants"],
    variantTabs(page, shown),
    languageTabs(page, shown),
    lacksColumn && h("p.error", "This audience does not give its users' languages, so everyone gets the default text."),
    input([...within, "title"], { label: "Title" }),
    input([...within, "body"], { label: "Text", tag: "textarea" }),
    columnButtons(page, [["body"], ["title"], ...(within.length ? [] : [["image"], ["data", "url"]])].map((keys) => [...root, ...within, ...keys])),
    language === "default" && h("div.columns",
      input(["image"], { label: "Image", read: trimmed, inputmode: "url", placeholder: "https://…", hint: "Optional. The address of a picture." }),
      input(["data", "url"], { label: "Link", read: trimmed, inputmode: "url", hint: "Optional. What a tap opens." })),
    language === "default" && extras(whole),
    variant !== null && !page.isTextOnly && h("div.columns",
      textField(page, ["variants", variant, "weight"], { label: "Weight", inputmode: "decimal", placeholder: 1, read: (text) => plainNumber(text.replace("%", "")), key: variant, hint: shareOf(campaign, variant) })),
    h("div.actions",
      language !== "default" && removeButton(page, languageName(language), "Its text is removed from every variant.", dropLanguage),
      variant !== null && !page.isTextOnly && removeButton(page, variantName(variant), "Its text is removed in every language.", () => removeVariant(page, variant))));
}

function shareOf(campaign, variant) {
  const weight = (name) => Number(get(campaign, ["variants", name, "weight"]) ?? 1);
  const share = weight(variant) / variantsOf(campaign).reduce((sum, name) => sum + weight(name), 0);
  return share > 0 ? `${Math.round(100 * share)}% of those who get a variant get this one.` : null;
}
