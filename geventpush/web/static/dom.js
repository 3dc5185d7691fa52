// Helpers that build the page. All data from the daemon goes through them, so it is never read as HTML.

export const byId = (id) => document.getElementById(id);

export function make(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children);
  return element;
}

// Replaces the element's children, unless nothing differs. That keeps a selection, and a screen reader quiet.
export function fill(element, ...children) {
  const fresh = element.cloneNode();
  fresh.append(...children);
  if (!fresh.isEqualNode(element)) element.replaceChildren(...fresh.childNodes);
}

export function tell(element, text) {
  element.hidden = !text;
  fill(element, text ?? "");
}
