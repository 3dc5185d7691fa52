// Shows a draft's count: how many get it, who is left out and why, or how far the counting has come.

import { h } from "./dom.js";
import { PLATFORMS } from "./draft-preview.js";
import { languageName } from "./message.js";
import { card, facts, figures, note, prose, table } from "./parts.js";
import { capitalised, count, counted, moment, span } from "./words.js";

const REASONS = {
  "opted out": "Their users have opted out.",
  capped: "Their users have had as many as the category allows.",
  control: "The control group gets nothing, on purpose.",
  duplicate: "The same device is in the audience twice.",
  retired: "The app was removed from the device.",
  "recently refused": "The provider recently refused the device's token.",
  "no such provider": "This app has no provider for their platform.",
  PayloadTooLarge: "With their own values, the text is too long.",
};
const OUTCOMES = { skipped: "The row is not usable.", failed: "The text does not work with their values.", expired: "Their turn would come too late." };

const listed = (counts, name) => Object.entries(counts).map(([key, devices]) => `${name(key)} ${count(devices)}`).join(" · ");

function result(found, isStarted) {
  if (isStarted) return figures({ "Devices that still wait": count(found.devices) });
  const columns = [
    ["Left out", ({ reason }) => prose(capitalised(reason))],
    ["Why", ({ reason, outcome }) => REASONS[reason] ?? OUTCOMES[outcome], "text"],
    ["Devices", ({ devices }) => count(devices), "number"],
  ];
  return [
    figures({ Users: count(found.users), Devices: count(found.devices), "Devices left out": count(found.rows - found.devices) }),
    found.exclusions.length ? table("Devices that are left out", columns, found.exclusions) : h("p.quiet", "Nobody in the audience is left out."),
    facts({
      Platforms: listed(found.platforms, (name) => PLATFORMS[name] ?? name),
      Languages: Object.keys(found.languages).some((tag) => tag !== "default") && listed(found.languages, (tag) => (tag === "default" ? "Default text" : languageName(tag))),
      "Wait first": listed(found.deferred, capitalised),
      "Takes about": found.devices > 0 && span(Math.max(found.expected_s, 1)),
      "Next runs": found.next_runs.slice(0, 3).map(moment).join(" · "),
    }),
  ];
}

// `again` is the button that counts anew, if the caller may.
export function countCard(found, again) {
  const body = {
    counting: () => [h("progress.endless", { "aria-label": "Counting" }), h("p", `Counting… ${counted(found.rows, "row")} read so far.`)],
    failed: () => [note("bad", "It could not be counted. ", prose(found.error)), h("div.actions", again)],
    done: () => [
      result(found, found.users === null),
      found.warnings.map((warning) => note("warn", prose(warning))),
      h("div.spread", h("p.quiet", `Counted exactly, ${moment(found.counted_at)}`), again),
    ],
  };
  return h("div", { id: "count" }, card("Who gets it", found ? body[found.state]() : h("p.quiet", "It has not been counted yet.")));
}
