// The screens on which a saved draft is checked and approved.
//
// `page.draft` stays the revision that was opened. If someone saves another, the person is told and chooses to see it.

import { actionButton } from "./actions.js";
import { call, isOutage } from "./api.js";
import { settingsOf } from "./campaign-view.js";
import { readLive, repeats } from "./compose-edit.js";
import { h } from "./dom.js";
import { countCard } from "./draft-count.js";
import { draftHeading, draftLink, onDraft, rejectionNote } from "./draft-steps.js";
import { summaryCard, versionsCard } from "./draft-summary.js";
import { icon } from "./icons.js";
import { card, field, note, prose, table } from "./parts.js";
import { refresh } from "./reading.js";
import { fieldName, plainError } from "./rewording.js";
import { go, linkTo, runLink } from "./router.js";
import { moveOf } from "./schedule-words.js";
import { mayApprove, mayWrite } from "./session.js";
import { state } from "./state.js";
import { badgeOf } from "./status.js";
import { findTyped, forgetTyped, keepTyped } from "./storage.js";
import { counted, platformName, versionName } from "./words.js";

const FRESH_COUNT_MS = 10 * 60000;

const placeOfNote = ({ app, id }) => ["note", app, id];
const stepOf = (page) => (page.params.step === "check" ? "check" : "approve");

// The daemon notes which count a preview has shown to whom, and an approval binds that one.
async function preview(draft, recount) {
  try {
    const found = await onDraft("POST", draft, "/preview", { recount, wait_s: 0.5 });
    return found.revision === draft.revision ? { preview: found, fault: null, draft: { ...draft, count: found.count } } : {};
  } catch (error) {
    if (isOutage(error) || error.status === 401) throw error;
    return error.field === "revision" ? {} : { preview: null, fault: [error.field && fieldName(error.field.split(".")), plainError(error.message)].filter(Boolean).join(": ") };
  }
}

async function read(page) {
  const draft = await onDraft("GET", { id: page.params.id, app: page.query.app });
  if (page.draft && draft.revision !== page.draft.revision) return { newer: draft };
  const found = { draft, newer: null };
  if (!page.draft) {
    found.note = page.note || (findTyped(placeOfNote(draft)).note ?? "");
    found.isRejecting = Boolean(found.note);
    const live = draft.is_edit && draft.state !== "approved" ? readLive(draft) : null;
    [found.choices, { items: found.segments }, found.live] = await Promise.all([call("GET", "choices"), call("GET", "segments"), live]);
  }
  const { count } = draft;
  const isNewCount = count?.state === "done" && count.counted_at !== page.preview?.count.counted_at;
  if (!mayWrite() || draft.state === "approved" || page.fault || (page.preview && !isNewCount)) return found;
  return { ...found, ...(await preview(draft, !page.preview && Date.now() - Date.parse(count?.counted_at) > FRESH_COUNT_MS)) };
}

function notes(page) {
  const { draft, newer, fault } = page;
  const showNewer = () => {
    Object.assign(page, { draft: null, preview: null, fault: null, answers: null, readAt: null });
    return refresh();
  };
  return [
    newer && h("div", { role: "alert" }, note("warn", h("div.spread",
      h("p", `${newer.saved_by} has changed this draft since you opened it. What you see is out of date.`),
      h("button.small", { onclick: showNewer }, `Show revision ${newer.revision}`)))),
    rejectionNote(draft),
    draft.state === "approved" && note("good", `${draft.decided_by} approved this. `, h("a", { href: runLink(draft) }, "Follow the campaign")),
    fault && note("bad", h("div.spread", h("p", "It cannot be sent as it is. ", prose(fault)), h("a.button.small", { href: draftLink(draft, "compose") }, "Mend it"))),
  ];
}

function testCard(page) {
  const { testers } = page.choices;
  const work = async () => {
    page.answers = (await onDraft("POST", page.draft, "/test")).items;
    return `The test went out as ${counted(page.answers.filter(({ outcome }) => outcome === "accepted").length, "push", "pushes")}.`;
  };
  const columns = [
    ["Text", versionName],
    ["Device", ({ id, platform }) => `${platformName(platform)} · id ${id}`, "text"],
    ["Result", ({ outcome, explanation }) => [badgeOf(outcome), outcome !== "accepted" && h("p.quiet", prose(explanation))], "text"],
  ];
  return h("div", { id: "test" }, card("Try it on a phone",
    h("div.spread",
      h("p.quiet", testers ? `Your ${counted(testers, "tester")} will get every language and variant. Nobody else gets anything.` : "There are no testers. Whoever runs geventpush can list them in its settings."),
      testers > 0 && actionButton(page, { name: "send the test", work }, icon("send"), page.busy === "send the test" ? "Sending…" : "Send a test")),
    page.answers && table("Results of the test", columns, page.answers)));
}

// Why the caller cannot approve the draft, or null if they can.
function obstacle({ draft }) {
  const { name, role } = state.session;
  const share = "Send an approver the address of this page.";
  if (!mayApprove()) return `It is not sent until an approver agrees. ${share}`;
  return role !== "admin" && draft.authors.includes(name) ? `You wrote some of it, so someone else must approve it. ${share}` : null;
}

function effectOfEdit({ draft, live }) {
  const move = moveOf(live, draft.campaign);
  return [
    move && `This moves the campaign to ${move.to} (now ${move.from})`,
    repeats(live) && "It changes all later runs too, and not only one",
    move && repeats(live) && "A run that has started keeps its time, so one day may get two",
    move ? "Any new text or rate applies at once" : "The devices that still wait get the change at once",
  ].filter(Boolean).join(". ");
}

function approveButton(page) {
  const { draft } = page;
  const { count, revision } = draft;
  if (page.newer || page.fault || count?.state !== "done") return h("button.primary", { disabled: true }, "Approve");
  const devices = counted(count.devices, "device");
  const isAtOnce = !draft.is_edit && !draft.campaign.schedule;
  const label = draft.is_edit ? `Approve the change for ${devices}` : `Approve and ${isAtOnce ? "send to" : "schedule for"} ${devices}`;
  const when = draft.is_edit ? effectOfEdit(page) : isAtOnce ? "It starts at once" : `It goes out by itself: ${settingsOf(draft.campaign, page.segments).When}`;
  const text = `${when}. A push that has gone out cannot be called back.`;
  const work = async () => {
    const run = await onDraft("POST", draft, "/approve", { revision, devices: count.devices });
    forgetTyped(placeOfNote(draft));
    go(page, runLink(run));
  };
  return actionButton(page, { id: "approve", class: "primary", name: "approve it", work, question: { title: `Approve ${draft.id}?`, text, button: label } }, label);
}

function decisionCard(page) {
  if (obstacle(page)) return card("Waiting for approval", h("p", obstacle(page)));
  const reject = async () => {
    await onDraft("POST", page.draft, "/reject", { revision: page.draft.revision, note: page.note });
    forgetTyped(placeOfNote(page.draft));
    page.note = "";
    return "The draft is rejected.";
  };
  const oninput = ({ target }) => keepTyped(placeOfNote(page.draft), { note: (page.note = target.value) });
  return card("Your decision",
    approveButton(page),
    h("p.hint", "You approve this revision and this count. If the audience grows by over a fifth, the campaign pauses."),
    h("details", { open: page.isRejecting }, h("summary", "Reject it instead"), h("div.stack",
      field({ id: "note", label: "Note for the author" }, h("textarea", { maxlength: 2000, dir: "auto", readonly: page.busy === "reject it", value: page.note, oninput })),
      actionButton(page, { class: "danger", name: "reject it", work: reject }, "Reject"))));
}

function view(page) {
  const { draft } = page;
  const isOpen = mayWrite() && draft.state !== "approved";
  const remove = async () => {
    await onDraft("DELETE", draft, "", undefined, { revision: draft.revision });
    go(page, "#/drafts");
    return "The draft is deleted.";
  };
  const question = { title: `Delete the draft ${draft.id}?`, text: "Nothing is sent. Its text stays in the history for a while.", button: "Delete", isDangerous: true };
  const again = isOpen && actionButton(page, { class: "small", name: "count it", work: async () => Object.assign(page, await preview(draft, true)) }, "Count again");
  const actions = isOpen && [
    draft.campaign.audience && h("a.button", { href: linkTo("/drafts/new", { draft: draft.id, app: draft.app }) }, icon("copy"), "Copy"),
    actionButton(page, { class: "danger", name: "delete the draft", work: remove, question }, "Delete"),
  ];
  const next = card("Next", h("p", "When the count and the test look right, it needs an approval."), h("a.button.primary", { href: draftLink(draft, "approve") }, "Go on to approval"));
  const [main, side] = stepOf(page) === "check"
    ? [[countCard(draft.count, again), isOpen && !page.fault && testCard(page), versionsCard(page)], draft.state === "open" && !page.fault && next]
    : [[summaryCard(page), countCard(draft.count, again), versionsCard(page)], draft.state === "open" && decisionCard(page)];
  return [
    draftHeading(page, stepOf(page), { title: draft.is_edit ? `Edit of ${draft.id}` : draft.id, actions }),
    notes(page),
    h(side ? "div.split" : "div", h("div.stack", main), side && h("div.beside", side)),
  ];
}

export const reviewScreen = { title: (page) => page.params.id, everyMs: 1000, start: () => ({ note: "" }), read, view };
