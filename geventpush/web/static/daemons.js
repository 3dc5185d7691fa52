// The daemons that are alive.

import { card, heading, table } from "./parts.js";
import { state } from "./state.js";
import { moment } from "./words.js";

const COLUMNS = [
  ["Daemon", (daemon) => daemon.name],
  ["Version", (daemon) => daemon.version],
  ["Providers", (daemon) => daemon.providers.join(", ")],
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
