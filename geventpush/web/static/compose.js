// The screen on which a draft is written: a new one, a copy of a campaign, an edit of one, or one that was saved.
//
// `page.campaign` is what the form holds. It began as `page.base`, which is revision `page.revision` of the draft.
// `page.isTextOnly` marks an edit that has no audience, and so holds only the text, the rate and the schedule.

import { act, actionButton, ask } from "./actions.js";
import { call, onRun } from "./api.js";
import { audienceCard, idOf } from "./compose-audience.js";
import { check, noteChange, placeOfForm } from "./compose-checks.js";
import { conflictNote } from "./compose-conflict.js";
import { canMove, filled, isMoved, readLive, repeats, sent, withPresentSchedule } from "./compose-edit.js";
import { otherErrors } from "./compose-fields.js";
import { messageCard, shownVersion } from "./compose-message.js";
import { deliveryCard, measureCard } from "./compose-options.js";
import { scheduleCard } from "./compose-schedule.js";
import { h, redraw } from "./dom.js";
import { changes, languagesOf, merged, tableAt, textAt, variantsOf, wholeMessage } from "./draft-document.js";
import { phone, sizeOf } from "./draft-preview.js";
import { draftHeading, draftLink, onDraft, rejectionNote } from "./draft-steps.js";
import { icon } from "./icons.js";
import { note, prose } from "./parts.js";
import { plainError } from "./rewording.js";
import { go, renameAddress } from "./router.js";
import { mayWrite } from "./session.js";
import { state } from "./state.js";
import { findTyped, forgetTyped } from "./storage.js";
import { moment, versionName } from "./words.js";

const edits = (draft) => draft.is_edit || draft.state === "approved";
const fromDraft = (draft, live) => ({ draft, live, name: draft.id, app: draft.app, base: filled(live, draft.campaign), revision: draft.revision, isEdit: edits(draft) });
const copyOf = ({ id, app, ...base }) => ({ name: `${id.slice(0, 95)}-copy`, app, base });
// With an audience, a new draft cannot pass for an edit of another campaign.
const whole = (page) => ({ ...(!page.isEdit && { audience: {} }), ...page.campaign });
const isUnsaved = (page) => !page.draft || changes(page.base, page.campaign).length > 0;

async function editOf(run) {
  const live = await onRun("GET", run, "/content");
  const earlier = await onDraft("GET", live).catch((error) => (error.status === 404 ? null : Promise.reject(error)));
  if (earlier && earlier.state !== "approved") return fromDraft(earlier, live);
  return { live, name: live.id, app: live.app, isEdit: true, base: filled(live, {}) };
}

// What was typed into a draft outlasts a colleague's deleting it.
async function savedDraft(page) {
  const { params: { id }, query: { app } } = page;
  try {
    const draft = await onDraft("GET", { id, app });
    return fromDraft(draft, edits(draft) ? await readLive(draft) : null);
  } catch (error) {
    if (error.status !== 404 || !findTyped(placeOfForm(page)).at) throw error;
    return { name: id, app, base: {} };
  }
}

async function startingPoint(page, apps) {
  const { params, query } = page;
  if (params.id) return savedDraft(page);
  if (query.edit) return editOf({ id: query.edit, app: query.app });
  if (query.draft) return copyOf({ id: query.draft, app: query.app, ...(await onDraft("GET", { id: query.draft, app: query.app })).campaign });
  if (query.copy) return copyOf(await onRun("GET", { id: query.copy, app: query.app }, "/content"));
  return { name: "", app: query.app ?? apps[0], base: {} };
}

// The form is filled only once, so that nothing that the daemon says replaces what was typed.
async function read(page) {
  if (!mayWrite()) throw Object.assign(new Error("Your role cannot write drafts."), { status: 403 });
  if (!page.campaign) {
    const [choices, { items: segments }] = await Promise.all([call("GET", "choices"), call("GET", "segments")]);
    const start = await startingPoint(page, choices.apps);
    const isMovable = Boolean(start.live) && (await canMove(start.live));
    if (page.campaign) return;
    Object.assign(page, start, { isMovable, choices, segments, campaign: structuredClone(start.base), isStrict: Boolean(start.draft) });
    page.isTextOnly = page.isEdit && !page.base.audience;
    const { at, ...typed } = findTyped(placeOfForm(page));
    if (at && (changes(typed.base, typed.campaign).length || typed.name !== start.name)) Object.assign(page, withPresentSchedule(page, typed), { restoredAt: at });
    if (page.draft && page.revision !== page.draft.revision) page.theirs = page.draft;
  }
  check(page);
}

// Opens the variant and the language of the first error, and puts the cursor there.
function showFirstFault(page) {
  if (state.page !== page) return;
  const id = `${Object.keys(page.errors).find((each) => /^(message|variants)/.test(each))}.`.toLowerCase();
  page.variant = variantsOf(page.campaign).find((name) => id.startsWith(`variants.${name.toLowerCase()}.`)) ?? page.variant;
  if (/^(message|variants)/.test(id)) page.language = languagesOf(page.campaign).find((tag) => id.includes(`.languages.${tag.toLowerCase()}.`));
  redraw();
  queueMicrotask(() => document.querySelector("#screen :is([aria-invalid], .fault)")?.focus());
}

// Returns whether the draft is saved. If it is not, the form says why.
async function save(page) {
  const target = { id: page.isEdit ? page.name : idOf(page.name), app: page.app };
  try {
    if (!/^[^.]/.test(target.id)) throw Object.assign(new Error("Give the campaign a name, which starts with a Latin letter or a digit."), { field: "id" });
    page.isSaving = true;
    redraw();
    const draft = await onDraft("PUT", target, "", { ...sent(page, whole(page)), revision: page.revision });
    const typedMeanwhile = whole(page);
    forgetTyped(placeOfForm(page));
    Object.assign(page, fromDraft(draft, page.live), { campaign: typedMeanwhile, restoredAt: null, theirs: null });
    if (isUnsaved(page)) noteChange(page);
    renameAddress(page, draftLink(draft, "compose"));
    return true;
  } catch (error) {
    if (error.field === "revision") page.theirs = await onDraft("GET", target);
    else if (error.field === "id" && !page.draft && !page.isEdit) page.nameError = plainError(error.message).replace(/\bid\b/g, "name");
    else if (error.field === "id") page.theirs = await onDraft("GET", target);
    else throw error;
    showFirstFault(page);
    return false;
  } finally {
    page.isSaving = false;
  }
}

// It leads on only if the form is still what was checked and saved.
async function goOn(page) {
  const asked = structuredClone(whole(page));
  page.isStrict = true;
  await check(page);
  // A draft with faults is saved too, if it has a name.
  if (page.name.trim() && !(await save(page))) return;
  if (changes(asked, whole(page)).length) return "You have typed more meanwhile. Save and check again when you are done.";
  if (Object.keys(page.errors).length) showFirstFault(page);
  else go(page, draftLink(page.draft, "check"));
}

function restoredNote(page) {
  const discard = async () => {
    if (!(await ask({ title: "Discard your changes?", text: "What you typed and did not save will be gone.", button: "Discard", isDangerous: true }))) return;
    forgetTyped(placeOfForm(page));
    location.reload();
  };
  return note("info", h("div.spread",
    h("p", `This is what you typed and had not saved (${moment(page.restoredAt)}).`),
    h("button.small", { type: "button", onclick: discard }, "Discard it")));
}

// Until the daemon can render the text, the phone shows it as it is typed.
function previewPanel(page) {
  const version = shownVersion(page);
  const sample = page.samples?.find(({ variant, language }) => variant === version.variant && language === version.language);
  const whole = wholeMessage(page.campaign, version.variant);
  const message = sample?.message ?? merged(whole, tableAt(whole, ["languages", version.language]));
  const link = textAt(message, ["data", "url"]);
  const another = () => {
    page.row += 1;
    return check(page);
  };
  return h("section.preview", { id: "preview", "aria-label": "Preview" },
    h("div.spread", h("h2", "Preview"), h("span.quiet", versionName(version))),
    phone(page.app, message),
    link && h("p.quiet.link", icon("link"), h("span", link)),
    sample && sizeOf(sample),
    sample?.row != null && h("div.spread", h("p.quiet", `With row ${sample.row} of the audience`), h("button.small", { type: "button", onclick: another }, "Another user")),
    page.checkTrouble && h("p.error", "No preview just now. ", prose(page.checkTrouble)));
}

function editNote({ live, isMovable }) {
  return note("info",
    h("p", isMovable
      ? "This changes the text, the rate or the time, once it is approved. Until then the campaign keeps its present time, unless you pause it."
      : "This changes the text or the rate for everyone who still waits, once it is approved. The campaign goes on meanwhile, unless you pause it."),
    repeats(live) && h("p", h("strong", "It changes all later runs too,"), " and not only one. A run that has started keeps its time."));
}

function view(page) {
  page.placed = new Set();
  const { isEdit, isTextOnly, draft } = page;
  // A move that has come too late is shown too, so that it can be taken back.
  const hasWhen = !isTextOnly || page.isMovable || (page.live && isMoved(page));
  const saveButton = actionButton(page, { name: "save the draft", work: async () => (await save(page)) && "The draft is saved." }, "Save draft");
  return [
    draftHeading(page, "compose", { title: isEdit ? `Edit ${page.name}` : (draft?.id ?? "New campaign"), isUnsaved: isUnsaved(page) }),
    page.theirs ? conflictNote(page) : page.restoredAt && restoredNote(page),
    draft && rejectionNote(draft),
    isEdit && editNote(page),
    h("form.composer", { novalidate: true, onsubmit: () => act(page, "check the draft", () => goOn(page)) },
      h("div.stack", !isTextOnly && audienceCard(page), messageCard(page)),
      previewPanel(page),
      h("div.stack", hasWhen && scheduleCard(page), deliveryCard(page), !isTextOnly && measureCard(page), otherErrors(page)),
      h("div.card.spread",
        h("p.quiet", { id: "saved" }, isUnsaved(page) ? "Not saved yet" : `Saved as revision ${page.revision}`),
        h("div.actions", saveButton, h("button.primary", { "aria-disabled": Boolean(page.busy) }, "Save and check")))),
  ];
}

export const composeScreen = {
  title: (page) => page.draft?.id ?? page.params.id ?? "New campaign",
  start: () => ({ revision: 0, errors: {}, checks: 0, checking: Promise.resolve(), columns: [], row: 0, units: {}, spellings: {}, oldSchedule: {}, newLanguage: "" }),
  leave: (page) => clearTimeout(page.typing),
  read,
  view,
};
