// Shows all that a draft says, for its approver.

import { settingsOf, textsView } from "./campaign-view.js";
import { h } from "./dom.js";
import { get, merged } from "./draft-document.js";
import { notification, sizeOf } from "./draft-preview.js";
import { messageView } from "./message.js";
import { card, facts } from "./parts.js";
import { moveOf } from "./schedule-words.js";
import { versionName } from "./words.js";

// `live` is the campaign as it is now, if the draft edits one.
export function summaryCard({ draft, segments, choices, live }) {
  const said = settingsOf({ ...live, ...draft.campaign, variants: merged(live?.variants, draft.campaign.variants) }, segments);
  const [rate, rateNow] = [said.Rate || "unlimited", live?.rate ?? "unlimited"];
  const move = moveOf(live, draft.campaign);
  return card("The campaign", facts({
    ...said,
    Audience: said.Audience || (live && "As it was sent"),
    When: move ? `${move.to} (now ${move.from})` : said.When || (!live && "As soon as it is approved"),
    Category: said.Category || choices.categories.find((each) => each.default)?.name,
    Rate: live && rate !== rateNow ? `${rate} (now ${rateNow})` : rate,
    "Written by": draft.authors.join(", "),
  }));
}

function version(app, sample) {
  const { title, body, image, ...rest } = sample.message;
  return h("li",
    h("h3", versionName(sample)),
    notification(app, sample.message),
    messageView(rest),
    sizeOf(sample));
}

// A sample shows a text for one user, so the text as it is written, with all its conditions, is there too.
export function versionsCard({ draft, preview, live }) {
  const isPersonal = /\{[{%]/.test(JSON.stringify([get(draft.campaign, ["message"]), get(draft.campaign, ["variants"])]));
  return h("div", { id: "versions" }, card("What they get",
    preview ? h("ul.versions", preview.samples.map((sample) => version(draft.app, sample))) : textsView(draft.campaign),
    preview && isPersonal && h("details", h("summary", "As it is written, before each user's values are filled in"), textsView(draft.campaign)),
    live && h("details", { open: true }, h("summary", "What it replaces"), textsView(live))));
}
