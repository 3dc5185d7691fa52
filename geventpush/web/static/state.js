// All that the console knows. Views only read it. Whatever changes it outside a handler then calls `redraw`.

export const state = {
  // The caller, from GET /v1/session. It is undefined until that answers, and null while nobody is signed in.
  session: undefined,
  // The sign-in form: the key as typed, and why it was refused.
  signIn: { key: "", error: null, hasExpired: false },
  // The screen that the address names, from screens.js.
  screen: null,
  // What that screen has read, and what was typed into it. Each visit gets a new one, so a late answer
  // never reaches another screen. It outlasts an expired sign-in. router.js lists its common fields.
  page: null,
  // What the daemon is asked every second, when it last answered, and why it does not now.
  daemons: [],
  pausedApps: [],
  heardAt: null,
  trouble: null,
  // The question in the dialog, and the passing word on what an action did.
  question: null,
  toast: null,
  isMenuOpen: false,
};
