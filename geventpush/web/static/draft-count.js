// Shows a draft's count: how many get it, who is left out and why, or how far the counting has come.

import { h } from "./dom.js";
import { card, facts, figures, note, prose, shares } from "./parts.js";
import { reasonMeaning, reasonName, sortedWarnings } from "./rewording.js";
import { capitalised, count, counted, languageName, moment, platformName, span } from "./words.js";

const OUTCOMES = { skipped: "They are not sent to.", failed: "The text does not work with their values.", expired: "Their turn would come too late." };

const listed = (counts, name) => Object.entries(counts).map(([key, devices]) => `${name(key)} ${count(devices)}`).join(" · ");

function result(found, isStarted) {
  if (isStarted) return figures({ "Devices that still wait": count(found.devices) });
  const line = ({ reason, outcome, devices }) => [[prose(reasonName(reason)), h("span.quiet", reasonMeaning(reason) ?? OUTCOMES[outcome])], devices];
  return [
    figures({ Users: count(found.users), Devices: count(found.devices), "Devices left out": count(found.rows - found.devices) }),
    found.exclusions.length ? [h("h3", "Left out"), shares("Left out", found.rows, found.exclusions.map(line))] : h("p.quiet", "Nobody in the audience is left out."),
    facts({
      Platforms: listed(found.platforms, platformName),
      Languages: Object.keys(found.languages).some((tag) => tag !== "default") && listed(found.languages, languageName),
      "Wait first": listed(found.deferred, capitalised),
      "Takes about": found.devices > 0 && span(Math.max(found.expected_s, 1)),
      "Next runs": found.next_runs.length > 0 && found.next_runs.slice(0, 3).map((at) => h("p", moment(at))),
    }),
  ];
}

// The size of the audience is known only once its database has answered.
function progress({ rows, expected_rows: all }) {
  const isKnown = all > 0 && rows <= all;
  return [
    h(isKnown ? "progress" : "progress.endless", { key: isKnown, "aria-label": "Counting", ...(isKnown && { max: all, value: rows }) }),
    h("p", isKnown ? `Counting… ${Math.floor((100 * rows) / all)}% (${count(rows)} of ${counted(all, "device")})` : `Counting… ${rows ? `${counted(rows, "device")} so far` : ""}`),
    h("p.quiet", "You can leave this page meanwhile."),
  ];
}

function warnings(found) {
  const [own, technical] = sortedWarnings(found.warnings);
  return [
    own.map((text) => note("warn", prose(text))),
    technical.length > 0 && h("details", h("summary", `${counted(technical.length, "note")} for whoever runs geventpush`), h("ul.lines", technical.map((text) => h("li", prose(text))))),
  ];
}

// `again` is the button that counts anew, if the caller may.
export function countCard(found, again) {
  const body = {
    counting: () => progress(found),
    failed: () => [note("bad", "It could not be counted. ", prose(found.error)), h("div.actions", again)],
    done: () => [
      result(found, found.users === null),
      warnings(found),
      h("div.spread", h("p.quiet", `Counted exactly, ${moment(found.counted_at)}`), again),
    ],
  };
  return h("div", { id: "count" }, card("Who gets it", found ? body[found.state]() : h("p.quiet", "It has not been counted yet.")));
}
