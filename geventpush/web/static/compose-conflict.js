// Shows what a colleague saved while this form was open, and combines it with what was typed here.

import { noteChange } from "./compose-checks.js";
import { filled } from "./compose-edit.js";
import { h } from "./dom.js";
import { changes, set } from "./draft-document.js";
import { badge, note, table } from "./parts.js";
import { fieldName } from "./rewording.js";
import { moment, raw } from "./words.js";

const overlaps = (one, other) => one.slice(0, other.length).every((key, at) => key === other[at]);
const shown = (value) => (value === undefined ? h("em", "removed") : raw(value));

// Starts again from the colleague's revision, with these of the own changes.
function rebase(page, own) {
  const { revision } = page.theirs;
  const campaign = filled(page.live, page.theirs.campaign);
  Object.assign(page, { draft: page.theirs, theirs: null, revision, base: campaign, campaign: structuredClone(campaign) });
  for (const [path, value] of own) set(page.campaign, path, value);
  noteChange(page);
}

export function conflictNote(page) {
  const { theirs } = page;
  const own = changes(page.base, page.campaign);
  const clashes = (path) => own.some(([mine]) => overlaps(mine, path));
  const columns = [
    ["Field", ([path]) => [fieldName(path), " ", clashes(path) && badge("bad", "you changed it too")]],
    ["Their version", ([, value]) => shown(value), "text"],
  ];
  return h("div.fault", { id: "conflict", role: "alert", tabindex: -1 }, note("warn", h("div.stack",
    h("p", h("strong", `${theirs.saved_by} saved this draft while you were editing it`), ` (${moment(theirs.saved_at)}). Yours is not saved yet, and is still in the form.`),
    h("div.card", table("Their changes", columns, changes(page.base, filled(page.live, theirs.campaign)))),
    h("p", "If you combine the two, yours stays wherever you both changed the same field."),
    h("div.actions",
      h("button.primary", { type: "button", onclick: () => rebase(page, own) }, "Combine with mine"),
      h("button", { type: "button", onclick: () => rebase(page, []) }, "Discard mine")))));
}
