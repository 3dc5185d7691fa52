// What a draft's screens share: its addresses, its state, and the heading with its three steps.

import { call } from "./api.js";
import { h } from "./dom.js";
import { badge, heading, note } from "./parts.js";
import { linkTo } from "./router.js";
import { hasApps, mayWrite } from "./session.js";
import { joined, moment } from "./words.js";

const STEPS = [["compose", "Compose"], ["check", "Check"], ["approve", "Approve"]];

export const onDraft = (method, { app, id }, rest = "", body = undefined, query = {}) =>
  call(method, `drafts/${encodeURIComponent(id)}${rest}`, { app, ...query }, body);

export const draftLink = ({ app, id }, step) => linkTo(`/drafts/${encodeURIComponent(id)}/${step}`, { app });
export const isChecked = (draft) => draft.state === "open" && draft.count?.state === "done";

export function stateBadge(draft) {
  if (draft.state !== "open") return badge(draft.state === "approved" ? "good" : "bad", draft.state);
  return isChecked(draft) ? badge("warn", "awaits approval") : badge(null, "being written");
}

// The later steps show what is saved, so they cannot be opened from a form that is not.
export function draftHeading({ draft }, shown, { title, actions, isUnsaved = false }) {
  const isOpen = (step) => draft && !isUnsaved && (step !== "compose" || (mayWrite() && draft.state !== "approved"));
  const step = ([name, text]) =>
    h("li", h(isOpen(name) ? "a" : "span", { href: isOpen(name) && draftLink(draft, name), "aria-current": name === shown && "step" }, text));
  const lead = draft && joined(hasApps() && draft.app, `Revision ${draft.revision}`, `saved by ${draft.saved_by}`, moment(draft.saved_at));
  return [
    heading({ title, back: ["#/drafts", "Drafts"], beside: draft && stateBadge(draft), lead, actions }),
    h("ol.steps", { "aria-label": "Steps" }, STEPS.map(step)),
  ];
}

export function rejectionNote({ state, decided_by: by, note: said }) {
  const quoted = said && h("p.quoted", { dir: "auto" }, said);
  if (state === "rejected") return note("bad", h("p", h("strong", `${by} rejected this draft.`), " It can be approved once it is saved again."), quoted);
  return said && note("info", h("p", "An earlier revision was rejected, with this note:"), quoted);
}
