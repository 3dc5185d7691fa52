// Formats figures and times for a person to read.

const UNITS = [[1, "s"], [60, "min"], [3600, "h"]];

export const count = (number) => Math.round(number).toLocaleString("en");
export const counted = (number, one, many = `${one}s`) => `${count(number)} ${number === 1 ? one : many}`;
export const percent = (fraction, digits = 1) => `${(100 * fraction).toFixed(digits)}%`;
export const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const joined = (...parts) => parts.filter(Boolean).join(" · ");

// A rate, in the smallest unit in which it reaches 1.
export function pace(perSecond) {
  const [seconds, unit] = UNITS.find(([each]) => perSecond * each >= 0.95) ?? UNITS[0];
  const rate = perSecond * seconds;
  return `${rate < 10 ? Number(rate.toFixed(1)) : count(rate)}/${unit}`;
}

export function span(seconds) {
  if (seconds < 89.5) return `${seconds < 10 ? seconds.toFixed(1) : Math.round(seconds)} s`;
  if (seconds < 5400) return `${Math.round(seconds / 60)} min`;
  return seconds < 172800 ? `${Number((seconds / 3600).toFixed(1))} h` : `${Math.round(seconds / 86400)} days`;
}

// A time in the browser's zone. Today's has seconds and no date.
export function moment(instant) {
  const date = new Date(instant);
  const isToday = date.toDateString() === new Date().toDateString();
  return date.toLocaleString([], isToday ? { timeStyle: "medium" } : { dateStyle: "medium", timeStyle: "short" });
}
