// What the composer does for a draft that edits a campaign. `live` is that campaign as it is now, from `/content`.

import { isOutage, onRun } from "./api.js";
import { changes, isTable, tableAt, variantsOf } from "./draft-document.js";

export const repeats = (live) => Boolean(live?.schedule?.cron);
const differ = (one, other) => changes(one ?? null, other ?? null).length > 0;
export const isMoved = ({ live, campaign }) => differ(live.schedule, campaign.schedule);

// Resolves to null if the campaign is gone.
export const readLive = ({ id, app }) => onRun("GET", { id, app }, "/content").catch((error) => (isOutage(error) || error.status === 401 ? Promise.reject(error) : null));

export async function canMove(live) {
  if (repeats(live)) return true;
  const run = await onRun("GET", live);
  return !run.started_at && run.kind !== "retry";
}

// What an edit leaves out stays as it is, so the form shows the campaign's own there.
export function filled(live, edit) {
  if (!live || edit.audience) return edit;
  const texts = Object.fromEntries(variantsOf(live).map((name) => [name, { message: live.variants[name].message }]));
  const { schedule, ...rest } = edit;
  const when = schedule && differ(schedule, {}) ? schedule : live.schedule;
  return structuredClone({
    ...rest,
    message: edit.message ?? live.message,
    ...(live.variants && isTable(edit.variants ?? {}) && { variants: { ...texts, ...tableAt(edit, ["variants"]) } }),
    rate: edit.rate ?? live.rate ?? "unlimited",
    ...(when && { schedule: when }),
  });
}

// An unchanged schedule is left out, or approving the draft would undo a move that came in between.
export const sent = (page, campaign) => (page.live && page.isTextOnly && !isMoved({ live: page.live, campaign }) ? { ...campaign, schedule: undefined } : campaign);

// For the same reason, a form that the browser kept takes the present schedule, unless its author had changed that.
export function withPresentSchedule(page, typed) {
  if (!page.isTextOnly || typed.revision !== page.revision || differ(typed.base.schedule, typed.campaign.schedule)) return typed;
  const present = (campaign) => ({ ...campaign, schedule: structuredClone(page.base.schedule) });
  return { ...typed, base: present(typed.base), campaign: present(typed.campaign) };
}
