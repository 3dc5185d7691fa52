// Reads and changes a draft's campaign, by paths such as ["message", "title"].
// A program may have saved anything in a draft, so no part is taken to have its proper type.

export const isTable = (value) => value?.constructor === Object;
export const tableAt = (campaign, path) => (isTable(get(campaign, path)) ? get(campaign, path) : {});
export const get = (campaign, path) => path.reduce((part, key) => (isTable(part) && Object.hasOwn(part, key) ? part[key] : undefined), campaign);
export const textAt = (campaign, path) => (typeof get(campaign, path) === "object" ? "" : String(get(campaign, path) ?? ""));

// An empty value removes the key, and with it a `data` or `languages` that has nothing else.
export function set(table, [key, ...rest], value) {
  if (key === "__proto__") return;
  const isEmpty = value === undefined || value === "";
  if (!rest.length) return isEmpty ? delete table[key] : (table[key] = value);
  if (!isTable(get(table, [key]))) {
    if (isEmpty) return;
    table[key] = {};
  }
  set(table[key], rest, value);
  if (["data", "languages"].includes(key) && !Object.keys(table[key]).length) delete table[key];
}

// `extra` laid over `base` at any depth, as a variant is laid over the message.
export function merged(base, extra) {
  if (!isTable(base) || !isTable(extra)) return structuredClone(extra === undefined ? base : extra);
  return Object.fromEntries(Object.keys({ ...base, ...extra }).map((key) => [key, merged(base[key], extra[key])]));
}

// Each place at which `after` differs from `before`, as [path, value]. A removed key has no value.
export function changes(before, after, path = []) {
  if (isTable(before) && isTable(after)) return Object.keys({ ...before, ...after }).flatMap((key) => changes(before[key], after[key], [...path, key]));
  if (before === undefined && isTable(after) && Object.keys(after).length) return changes({}, after, path);
  return JSON.stringify(before) === JSON.stringify(after) ? [] : [[path, after]];
}

export const variantsOf = (campaign) => Object.keys(tableAt(campaign, ["variants"]));
export const messagePath = (variant) => (variant == null ? ["message"] : ["variants", variant, "message"]);
// The paths of the shared message and of each variant's.
export const messagePaths = (campaign) => [null, ...variantsOf(campaign)].map(messagePath);
export const languagesOf = (campaign) => [...new Set(messagePaths(campaign).flatMap((path) => Object.keys(tableAt(campaign, [...path, "languages"]))))];
export const wholeMessage = (campaign, variant) => merged(tableAt(campaign, ["message"]), tableAt(campaign, messagePath(variant)));

export function headline(campaign) {
  const message = wholeMessage(campaign, variantsOf(campaign)[0]);
  return textAt(message, ["title"]) || textAt(message, ["body"]);
}
