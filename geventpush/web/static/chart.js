// Draws a run's sends over time, as stacked bars.

import { byId, fill } from "./dom.js";
import { count, moment, span } from "./words.js";

const LEAST_SLOTS = 20;
const UNITS = [[1, "second"], [60, "minute"], [3600, "hour"]];

function shape(tag, attributes) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

function roundUp(number) {
  const power = 10 ** Math.floor(Math.log10(number));
  return [1, 2, 3, 4, 5, 6, 8, 10].map((factor) => factor * power).find((round) => round >= number);
}

export function showChart({ start, step_ms: stepMs, accepted, refused }) {
  const most = Math.max(0, ...accepted.map((each, step) => each + refused[step]));
  byId("chart").hidden = !most;
  if (!most) return;
  const peak = (most * 1000) / stepMs;
  const [seconds, unit] = UNITS.find(([each]) => peak * each >= 1) ?? UNITS.at(-1);
  const top = roundUp(Math.max(peak * seconds, 1));
  const height = (devices) => (devices * 1000 * seconds) / stepMs / top;
  const slots = Math.max(accepted.length, LEAST_SLOTS);
  const startMs = Date.parse(start);

  const bars = accepted.map((good, step) => {
    const bar = shape("g", {});
    const [low, high] = [height(good), height(refused[step])];
    const hint = shape("title", {});
    hint.append(`${moment(startMs + step * stepMs)}: ${count(good)} accepted, ${count(refused[step])} dead or failed`);
    bar.append(
      hint,
      shape("rect", { class: "accepted", x: step, width: 0.8, y: 1 - low, height: low }),
      shape("rect", { class: "refused", x: step, width: 0.8, y: 1 - low - high, height: high }),
    );
    return bar;
  });
  const plot = byId("bars");
  plot.setAttribute("viewBox", `0 0 ${slots} 1`);
  plot.ariaLabel = `Sends over ${span((accepted.length * stepMs) / 1000)}, at most ${count(peak * seconds)} a ${unit}`;
  fill(plot, ...bars);
  fill(byId("chart-title"), `Sends per ${unit}`);
  fill(byId("chart-top"), count(top));
  fill(byId("chart-from"), moment(startMs));
  fill(byId("chart-to"), moment(startMs + slots * stepMs));
}
