// Draws what stands around every screen: the menu, the notices, the dialog, and the sign-in page in its place.

import { act } from "./actions.js";
import { h } from "./dom.js";
import { icon } from "./icons.js";
import { heading, note, prose } from "./parts.js";
import { pausedNote } from "./pause-all.js";
import { staleness } from "./reading.js";
import { signInPage, signOut } from "./session.js";
import { state } from "./state.js";
import { moment } from "./words.js";

const MENU = [
  ["/campaigns", "Campaigns", "send"],
  ["/upcoming", "Coming up", "calendar"],
  ["/drafts", "Drafts", "edit"],
  ["/users", "Users", "user"],
  ["/daemons", "Daemons", "daemon"],
];

function menu({ session, page, isMenuOpen }) {
  const link = ([path, text, picture]) =>
    h("a", { href: `#${path}`, "aria-current": page.path.startsWith(path) && "page" }, icon(picture), text);
  const isLive = state.heardAt && !staleness();
  return h("header.side", { class: isMenuOpen && "open" },
    h("button.skip", { onclick: () => document.querySelector("#screen h1")?.focus() }, "Skip to the content"),
    h("a.brand", { href: "#/campaigns" }, h("img", { src: "console/icon.svg", alt: "", width: 26, height: 26 }), "geventpush"),
    h("button.plain.opener", { "aria-expanded": isMenuOpen, onclick: () => (state.isMenuOpen = !isMenuOpen) }, icon("menu"), "Menu"),
    h("nav", { "aria-label": "Main", onclick: () => (state.isMenuOpen = false) }, MENU.map(link)),
    h("div.foot",
      h("p.pulse", { id: "link", class: isLive && "live" }, isLive ? "Live" : "Not live"),
      h("div.spread",
        h("p", { id: "caller" }, h("strong", session.name), h("span.quiet", session.role)),
        session.proof === "session" && h("button.small", { onclick: () => act(page, "sign out", signOut) }, "Sign out"))));
}

// These stay at the top of the window, so that they are seen however far the page is scrolled.
function notices({ page }) {
  const { refusal, readAt } = page;
  const stale = staleness();
  const close = h("button.plain.small", { "aria-label": "Dismiss", onclick: () => (page.refusal = null) }, icon("close"));
  return h("div.notices", { role: "alert" },
    stale && h("div", { id: "trouble" }, note("warn", prose(stale), readAt && ` What you see is from ${moment(readAt)}.`)),
    refusal && h("div", { id: "refusal" }, note("bad", h("div.spread", h("p", `Could not ${refusal.action}. `, prose(refusal.message)), close))));
}

function content({ screen, page }) {
  const isGone = page.failure?.status === 404;
  if (page.readAt && !isGone) return [page.failure?.status < 500 && note("bad", prose(page.failure.message)), screen.view(page)];
  return [heading({ title: screen.title(page) }), page.failure ? note("bad", prose(page.failure.message)) : h("p.loading", "Loading…")];
}

function dialog(question) {
  const ondraw = (element) => (question ? element.open || element.showModal() : element.close());
  // The second half of a double click may land on this button, where the first one opened it.
  const agree = ({ detail }) => detail > 1 || question.answer(true);
  return h("dialog", { "aria-labelledby": "question", ondraw, oncancel: () => question?.answer(false) },
    question && h("div.stack",
      h("h2", { id: "question" }, question.title),
      h("div.stack", question.text),
      h("div.actions",
        h("button", { id: "no", autofocus: true, onclick: () => question.answer(false) }, "Go back"),
        h("button.primary", { id: "yes", class: question.isDangerous && "danger", onclick: agree }, question.button))));
}

export function shell() {
  const { session, screen, page, trouble } = state;
  const title = `${session === null ? "Sign in" : screen.title(page)} · geventpush`;
  if (document.title !== title) document.title = title;
  if (session === null) return signInPage();
  if (!session) return h("main.sign-in", trouble ? note("warn", prose(trouble)) : h("p.loading", "Loading…"));
  return h("div.shell",
    menu(state),
    h("main", { id: "screen" },
      notices(state),
      pausedNote(state),
      h("div.screen", { key: page.key, class: staleness() && "stale" }, content(state)),
      h("div.toasts", { role: "status" }, state.toast && h("p", prose(state.toast.text)))),
    dialog(state.question));
}
