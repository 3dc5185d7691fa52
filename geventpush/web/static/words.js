// Formats figures, times and names for a person to read.

const UNITS = [[1, "s"], [60, "min"], [3600, "h"]];
const UNIT_NAMES = { s: "second", m: "minute", h: "hour", d: "day" };
const LANGUAGE_NAMES = new Intl.DisplayNames(["en"], { type: "language" });
// Making a format costs far more than using it, and a drawing may write hundreds of figures and times.
const NUMBER = new Intl.NumberFormat("en");
const TIME = new Intl.DateTimeFormat([], { timeStyle: "medium" });
const DATE_AND_TIME = new Intl.DateTimeFormat([], { dateStyle: "medium", timeStyle: "short" });
const PLATFORMS = { apns: "Apple", fcm: "Android", webpush: "Browsers", huawei: "Huawei", expo: "Expo", xiaomi: "Xiaomi", harmony: "HarmonyOS", webhook: "Webhook" };

export const count = (number) => NUMBER.format(Math.round(number));
export const counted = (number, one, many = `${one}s`) => `${count(number)} ${number === 1 ? one : many}`;
export const percent = (fraction, digits = 1) => `${(100 * fraction).toFixed(digits)}%`;
export const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const joined = (...parts) => parts.filter(Boolean).join(" · ");
export const raw = (value) => (typeof value === "object" ? JSON.stringify(value) : String(value));
export const platformName = (name) => PLATFORMS[name] ?? name;
export const variantName = (name) => `Variant ${name.length > 1 ? name : name.toUpperCase()}`;

// Looking a name up is slow, and the composer lists many at every keystroke.
const languageNames = new Map([["default", "Default text"]]);

export function languageName(tag) {
  try {
    if (!languageNames.has(tag)) languageNames.set(tag, LANGUAGE_NAMES.of(tag.replace("_", "-")));
    return languageNames.get(tag);
  } catch {
    return tag;
  }
}

// One language of one variant.
export const versionName = ({ variant, language }) =>
  variant ? `${variantName(variant)}, ${language === "default" ? "default text" : languageName(language)}` : languageName(language);

// Spells out the unit of a duration such as "2h".
export const inUnits = (text) => text.replace(/^([\d.]+) ?([smhd])$/, (_, number, unit) => `${number} ${UNIT_NAMES[unit]}${number === "1" ? "" : "s"}`);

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
  if (Number.isNaN(date.getTime())) return String(instant);
  const isToday = date.toDateString() === new Date().toDateString();
  return (isToday ? TIME : DATE_AND_TIME).format(date);
}
