// Every screen, by its address. The first pattern that fits wins, and `:name` becomes `page.params.name`.
//
// A screen is an object with these. Each function is given the page, whose common fields router.js lists.
//
//   title(page)   the name of the browser's tab
//   view(page)    what to draw; it is first called once `read` has succeeded
//   start(page)   optional: returns the page's first fields
//   read(page)    optional, async: returns fields for the page; it runs again after an action and after a sign-in
//   everyMs       optional: `read` repeats this long after it ends
//   leave(page)   optional: called when another address is opened

import { campaignsScreen } from "./campaigns.js";
import { composeScreen } from "./compose.js";
import { daemonsScreen } from "./daemons.js";
import { reviewScreen } from "./draft-review.js";
import { draftsScreen } from "./drafts.js";
import { empty, heading } from "./parts.js";
import { runScreen } from "./run.js";
import { upcomingScreen } from "./upcoming.js";
import { userScreen } from "./user.js";

export const SCREENS = [
  ["/campaigns", campaignsScreen],
  ["/campaigns/:id", runScreen],
  ["/campaigns/:id/:tab", runScreen],
  ["/upcoming", upcomingScreen],
  ["/drafts", draftsScreen],
  ["/drafts/new", composeScreen],
  ["/drafts/:id/compose", composeScreen],
  ["/drafts/:id", reviewScreen],
  ["/drafts/:id/:step", reviewScreen],
  ["/users", userScreen],
  ["/users/:id", userScreen],
  ["/daemons", daemonsScreen],
];

export const NOT_FOUND = {
  title: () => "No such page",
  view: () => [heading({ title: "No such page" }), empty("This address leads nowhere", "Choose a page from the menu.")],
};
