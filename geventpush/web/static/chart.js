// Draws a run's sends over time, as stacked bars.

import { h } from "./dom.js";
import { count, moment, span } from "./words.js";

const LEAST_SLOTS = 20;
const UNITS = [[1, "second"], [60, "minute"], [3600, "hour"]];

function roundUp(number) {
  const power = 10 ** Math.floor(Math.log10(number));
  return [1, 1.5, 2, 3, 4, 5, 6, 8, 10].map((factor) => factor * power).find((round) => round >= number && Number.isInteger(round));
}

export function chart({ start, step_ms: stepMs, accepted, refused }) {
  const most = Math.max(0, ...accepted.map((each, step) => each + refused[step]));
  if (!most) return null;
  const peak = (most * 1000) / stepMs;
  const [seconds, unit] = UNITS.find(([each]) => peak * each >= 1) ?? UNITS.at(-1);
  const top = roundUp(Math.max(peak * seconds, 1));
  const height = (devices) => (devices * 1000 * seconds) / stepMs / top;
  const slots = Math.max(accepted.length, LEAST_SLOTS);
  const timeOf = (step) => moment(Date.parse(start) + step * stepMs);

  const bar = (good, step) => {
    const [low, high] = [height(good), height(refused[step])];
    return h("g",
      h("title", `${timeOf(step)}: ${count(good)} accepted, ${count(refused[step])} dead or failed`),
      h("rect.accepted", { x: step, width: 0.8, y: 1 - low, height: low }),
      h("rect.refused", { x: step, width: 0.8, y: 1 - low - high, height: high }));
  };
  const label = `Sends over ${span((accepted.length * stepMs) / 1000)}, at most ${count(peak * seconds)} a ${unit}`;
  return h("figure",
    h("figcaption.spread", h("h3", `Sends per ${unit}`),
      h("span.quiet", h("i.key.accepted"), "accepted", h("i.key.refused"), "dead or failed")),
    h("div.plot",
      h("div.scale.quiet", { "aria-hidden": true }, h("span", count(top)), h("span", "0")),
      h("svg", { id: "bars", role: "img", "aria-label": label, viewBox: `0 0 ${slots} 1`, preserveAspectRatio: "none" }, accepted.map(bar)),
      h("div.times.quiet.spread", { "aria-hidden": true }, h("span", timeOf(0)), h("span", timeOf(slots)))));
}
