// Puts the daemon's errors, warnings and reasons into the console's words.
// The daemon writes for someone who has a campaign file and the settings. A sentence that no rule fits is shown as it is.

import { capitalised, languageName, variantName } from "./words.js";

// What the composer calls the keys of a campaign.
const LABELS = {
  id: "Name", segment: "Send to", body: "Text", url: "Link", at: "Date and time", cron: "Repeat", timezone: "Time zone",
  expires_after: "Give up after", control: "Control group", track: "Count who opens it", test: "Test on", after: "Then wait",
};
const TABLES = ["message", "variants", "languages", "data", "audience", "params", "schedule"];

export const labelOf = (key) => (Object.hasOwn(LABELS, key) ? LABELS[key] : capitalised(key.replaceAll("_", " ")));

// Names the field at a path, as in "Variant B › German › Title".
export function fieldName(path) {
  const word = (key, at) => (path[at - 1] === "variants" ? variantName(key) : path[at - 1] === "languages" ? languageName(key) : labelOf(key));
  return path.map(word).filter((_, at) => at === path.length - 1 || !TABLES.includes(path[at])).join(" › ");
}

// Each rule is [pattern, replacement], and they are applied in order.
const applied = (rules, text) => capitalised(rules.reduce((sofar, rule) => sofar.replace(...rule), text));

const KEYS = [/`(?:\w+\.)?(rate|expires_after|control|canary|track|within|test|after)`/g, (_, key) => `“${labelOf(key)}”`];

const ERRORS = [
  [/^(In the variant `.*?`: )?(the (draft|edited campaign): )?(`[^`]*`: )?/i, ""],
  [/^`[^`]*` (?=is |must |needs |cannot )/, "This "],
  [/^.* is not a (rate|duration|percentage);.*|^Expected a .*number, got.*/, "Write only a number, above 0."],
  [/^This must be at least "1s".*/, "Write a number above 0."],
  [/^This cannot be .* Write a whole number of devices.*/, "Write a whole number of devices, or a percentage between 0 and 100."],
  [/^Add the missing key.*/, "Fill this in."],
  [/^This is past:.*/, "This is past. Choose a later time, or Now."],
  [/must be a URL that/, "must be an address that"],
  [/^This is not a valid template:.*/s, "The braces are not right. A column looks like `{{ first_name }}`, and the Insert buttons write it for you."],
  [/ The choices are: id, token.*/, " The Insert buttons show those that it has."],
  KEYS,
];

// An error without the words that say where it is, since it stands there.
export const plainError = (message) => applied(ERRORS, message);

const WARNINGS = [
  [/^Rows are read early and may wait long, (.*?)\. .*/, "Some devices may wait long, $1. Whoever leaves the audience meanwhile still gets it."],
  [/at the provider's `rate`/, "at the provider's pace"],
  [/^The audience has no `user_id` column.*/, "This audience does not say whose each device is, so one person's devices may get different variants."],
  [/^The audience has no `(language|timezone)` column/, (_, column) => `This audience does not give its users' ${column === "language" ? "languages" : "time zones"}`],
  [/^The variant `(.*?)` has a text of its own, but takes .*/, (_, name) => `${variantName(name)} is not translated into every language, so some users will not see its wording.`],
  [/^The results, and the report with them, will be gone.*/, "The results are deleted before the goal's time is over, and the report with them. Shorten “Within”."],
  [/^The wave of (\S+) would wait.*/, "The devices that are due at $1 would be too late, and get nothing. Raise the rate."],
  [/Raise `rate` or `expires_after`/, "Raise the rate, or give up later"],
  [/^(Unknown or ambiguous time zones.*)\. Write them like.*/s, "$1."],
  [/, or try the message first with --to-user/, ", or send a test first"],
  [/(this|Raise) `rate`/g, (_, word) => (word === "this" ? "this rate" : "Raise the rate")],
  KEYS,
];
// These are about the segment's SQL or the settings, which an author cannot change.
const FOR_OPERATORS = /^(The query pages|The database sorts|The goal's (SQL|times)|Columns that no text|Rows with different tokens|Unknown platforms|`registered_at`|[\d,]+ (skipped )?rows)/;

// Returns the warnings for the people who write and approve, and those for whoever runs geventpush.
export const sortedWarnings = (warnings) => [
  warnings.filter((each) => !FOR_OPERATORS.test(each)).map((each) => applied(WARNINGS, each)),
  warnings.filter((each) => FOR_OPERATORS.test(each)),
];

export const plainSummary = (summary) => summary.replace("a `goal` or `track` would", "a goal, or counting who opens it, would");

const REASONS = [
  [/^opted out$/, "Their users have opted out."],
  [/^capped$/, "Their users have had as many as the category allows."],
  [/^control$/, "The control group gets nothing, on purpose."],
  [/^duplicate$/, "The same device is in the audience twice."],
  [/^(retired|unregistered)$/i, "The app was removed from the device."],
  [/^recently refused$/, "The provider recently refused the device's token."],
  [/^left audience$/, "They left the audience while they waited."],
  [/^no such provider$/, "This app has no provider for their platform."],
  [/^invalid: /, "The audience's row is not usable."],
  [/^PayloadTooLarge$/, "With their own values, the text is too long."],
];

export const reasonName = (reason) => applied([KEYS], reason);
export const reasonMeaning = (reason) => REASONS.find(([pattern]) => pattern.test(reason))?.[1];
