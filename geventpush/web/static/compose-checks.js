// Has the daemon check and render the form as it is typed, and decides at which field each error stands.

import { call } from "./api.js";
import { sent } from "./compose-edit.js";
import { redraw } from "./dom.js";
import { changes, get, messagePath, textAt, variantsOf, wholeMessage } from "./draft-document.js";
import { keepTyped } from "./storage.js";

const TYPING_MS = 350;
// The daemon names one fault at a time. To find the next, the faulty key is left out, or replaced by one of these.
const SOUND_TEXT = { message: { body: "…" }, variants: undefined, winner: undefined };
const STAND_INS = { audience: { audience: { devices: [] } }, message: SOUND_TEXT, variants: SOUND_TEXT };

export const keyOf = (id) => id.split(/[.[]/)[0];

// Where the browser keeps the form. A saved draft goes by its id, and a new one by what it was started from.
export function placeOfForm({ draft, params, query }) {
  const id = draft?.id ?? params.id;
  return id ? ["draft", draft?.app ?? query.app, id] : ["new draft", query.app, query.copy, query.edit, query.draft];
}

// Call this after every change to the form.
export function noteChange(page) {
  const { name, app, campaign, base, revision } = page;
  keepTyped(placeOfForm(page), { name, app, campaign, base, revision });
  clearTimeout(page.typing);
  page.typing = setTimeout(() => check(page), TYPING_MS);
}

// What a draft still lacks. These show only once its author goes on to the check.
function gaps({ campaign, isTextOnly, name, segments }) {
  const found = {};
  if (!name.trim()) found.id = "Give the campaign a name.";
  if (!isTextOnly && !get(campaign, ["audience", "segment"]) && !get(campaign, ["audience", "devices"])) found["audience.segment"] = "Choose who gets it.";
  for (const [key, param] of Object.entries(segments.find((each) => each.name === get(campaign, ["audience", "segment"]))?.params ?? {})) {
    if (param.default === null && get(campaign, ["audience", "params", key]) === undefined) found[`audience.params.${key}`] = "The audience needs this.";
  }
  for (const variant of variantsOf(campaign).length ? variantsOf(campaign) : [null]) {
    if (!isTextOnly && !Object.keys(wholeMessage(campaign, variant)).length) found[[...messagePath(variant), "body"].join(".")] = "Write a title or a text.";
  }
  if (get(campaign, ["schedule"]) && !textAt(campaign, ["schedule", "at"]) && !textAt(campaign, ["schedule", "cron"])) {
    found["cron" in Object(campaign.schedule) ? "schedule.cron" : "schedule.at"] = "Choose when it goes out.";
  }
  const by = textAt(campaign, ["winner", "by"]);
  if (by === "goal" && !campaign.goal) found["winner.by"] = "Choose a goal above, or go by opens.";
  if (by === "opens" && !campaign.track) found["winner.by"] = "For this, tick the box that counts who opens it.";
  return found;
}

// The field of an error. One about a whole message goes to the text that is too long, or that has the column it names.
function fieldOf(error, campaign) {
  if (/message$/.test(error.field) && / bytes /.test(error.message)) {
    const [, language] = /\bIn ([\w-]+): /.exec(error.message) ?? [];
    return `${error.field}${language ? `.languages.${language}` : ""}.body`;
  }
  const [, quoted] = /uses `(\w+)`/.exec(error.message) ?? [];
  const uses = ([, text]) => typeof text === "string" && new RegExp(`\\{[{%][^}]*\\b${quoted}\\b`, "i").test(text);
  return (quoted && changes({}, campaign).find(uses)?.[0].join(".")) || error.field;
}

// Resolves once `page.errors` and `page.samples` are those of the form as it is.
// Each check asks the audience's database, so only one runs at a time, and of those that wait only the latest.
export function check(page) {
  clearTimeout(page.typing);
  const number = ++page.checks;
  page.checking = page.checking.then(() => number === page.checks && askDaemon(page)).catch(reportError);
  return page.checking;
}

async function askDaemon(page) {
  const missing = gaps(page);
  const errors = page.isStrict ? { ...missing } : {};
  const replaced = new Set();
  const asked = structuredClone(page.campaign);
  let campaign = asked;
  let preview = null;
  let trouble = null;
  const replace = (key) => {
    replaced.add(key);
    campaign = { ...campaign, ...(STAND_INS[key] ?? { [key]: undefined }) };
  };
  Object.keys(missing).filter((id) => id !== "id").map(keyOf).forEach(replace);
  while (!preview) {
    try {
      // Only an edit is checked under its own id, since another's may still be half typed.
      preview = await call("POST", `drafts/${encodeURIComponent(page.isEdit ? page.name : "_")}/preview`, { app: page.app }, { campaign: sent(page, campaign), row: page.row });
    } catch (error) {
      if (!error.field || error.status >= 500) trouble = error.status === 401 ? null : error.message;
      if (!error.field || replaced.has(keyOf(error.field))) break;
      errors[fieldOf(error, asked)] = error.message;
      replace(keyOf(error.field));
    }
  }
  // An error about what has since been typed over would stand at a field that may be right by now.
  const typedOver = changes(asked, page.campaign).map(([path]) => path.join("."));
  typedOver.forEach((id) => delete errors[id]);
  const hasText = !replaced.has("message") && !replaced.has("variants");
  Object.assign(page, { errors, checkTrouble: trouble, columns: preview?.columns ?? page.columns, samples: hasText ? preview?.samples : null });
  redraw();
}
