// The daemons that are alive.

import { h } from "./dom.js";
import { card, heading, table } from "./parts.js";
import { state } from "./state.js";
import { moment } from "./words.js";

// Says whether the daemon works by the settings as they were last reloaded.
export function settingsState({ settings_loaded_at: loadedAt, settings_rejected_at: rejectedAt }) {
  if (!rejectedAt) return loadedAt ? `Last loaded ${moment(loadedAt)}` : "Its version does not say when it loaded them";
  return [h("strong", `The reload at ${moment(rejectedAt)} was rejected,`), " so the old settings are in force. Its log says why, as ", h("code", "settings.rejected"), "."];
}

const COLUMNS = [
  ["Daemon", (daemon) => daemon.name],
  ["Version", (daemon) => daemon.version],
  ["Providers", (daemon) => daemon.providers.join(", ")],
  ["Settings", settingsState, "text"],
  ["Busy", ({ busy, pool }) => `${busy} of ${pool}`, "number"],
  ["Started", (daemon) => moment(daemon.started_at), "number"],
];

export const daemonsScreen = {
  title: () => "Daemons",
  everyMs: 1000,
  view: () => [
    heading({ title: "Daemons", lead: "The processes that do the sending. If one stops, the others take over its work." }),
    card(null, table("Daemons", COLUMNS, state.daemons, (daemon) => daemon.name)),
  ],
};
