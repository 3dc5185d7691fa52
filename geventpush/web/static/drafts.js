// The list of the drafts that are not approved yet.

import { call } from "./api.js";
import { newCampaignLink } from "./campaigns.js";
import { h } from "./dom.js";
import { headline, textAt } from "./draft-document.js";
import { draftLink, isChecked, stateBadge } from "./draft-steps.js";
import { badge, card, empty, heading, table } from "./parts.js";
import { refresh } from "./reading.js";
import { hasApps, mayWrite } from "./session.js";
import { count, moment } from "./words.js";

const STEP = 50;
const MOST = 1000;

function list(page) {
  const stepFor = (draft) => (mayWrite() && !isChecked(draft) ? "compose" : "approve");
  const segmentOf = ({ campaign }) => textAt(campaign, ["audience", "segment"]);
  const columns = [
    ["Draft", (draft) => [h("a", { href: draftLink(draft, stepFor(draft)) }, draft.id), " ", draft.is_edit && badge("info", "edit"), h("p.quiet", { dir: "auto" }, headline(draft.campaign).slice(0, 80))]],
    hasApps() && ["App", (draft) => draft.app],
    ["State", stateBadge],
    ["Audience", (draft) => page.segments.find(({ name }) => name === segmentOf(draft))?.label ?? segmentOf(draft), "text"],
    ["Devices", (draft) => draft.count?.state === "done" && count(draft.count.devices), "number"],
    ["Saved", (draft) => [draft.saved_by, h("p.quiet", moment(draft.saved_at))], "text"],
  ];
  const more = () => {
    page.limit += STEP;
    return refresh();
  };
  return [
    table("Drafts", columns, page.drafts, ({ app, id }) => `${app}/${id}`),
    page.hasMore && page.limit < MOST && h("div.actions", h("button.small", { onclick: more }, "Show more")),
  ];
}

export const draftsScreen = {
  title: () => "Drafts",
  everyMs: 3000,
  start: () => ({ limit: STEP }),
  async read(page) {
    const [{ items, next }, segments] = await Promise.all([call("GET", "drafts", { limit: page.limit }), page.segments ?? call("GET", "segments").then((found) => found.items)]);
    return { drafts: items, hasMore: Boolean(next), segments };
  },
  view: (page) => [
    heading({ title: "Drafts", lead: "A draft is sent once a second person approves it.", actions: newCampaignLink() }),
    card(null, page.drafts.length ? list(page) : empty("No drafts", "Nothing is being written, and nothing waits for approval.")),
  ],
};
