// Draws the page from a description of it. Text only ever becomes a text node, so it is never read as HTML.
//
//   h("button.primary", { onclick: save, disabled: !page.id }, "Save ", page.isNew && h("b", "new"))
//
// A child is a tag, a text, a number or a list of children. null, undefined and false draw nothing.
// A property is an attribute, except for these:
//
//   onclick, oninput, ...   a handler; the page is redrawn after it, and again when its promise settles
//   value, checked          what a control holds
//   style                   an object of CSS properties, since the page's policy forbids the attribute
//   key                     tells the items of a list apart, so that each keeps its element as they move
//   ondraw                  a function that is given the element after each drawing

const SVG = "http://www.w3.org/2000/svg";
const NOT_ATTRIBUTES = ["key", "ondraw", "value", "checked"];

class Tag {
  constructor(name, props, children) {
    Object.assign(this, { name, props, children });
  }
}

export function h(selector, ...children) {
  const [name, ...classes] = selector.split(".");
  const props = children[0]?.constructor === Object ? children.shift() : {};
  return new Tag(name, { ...props, class: [...classes, props.class].filter(Boolean).join(" ") || null }, children);
}

// The place and the properties with which each node was last drawn.
const drawn = new WeakMap();
let draw = () => {};
let isDue = false;

export function mount(root, view) {
  draw = () => {
    const focused = document.activeElement;
    drawChildren(root, [view()]);
    // The browser drops the focus of an element that moves or goes.
    if (focused === document.body || document.activeElement !== document.body) return;
    (focused.isConnected ? focused : root.querySelector("main:not([hidden]) h1"))?.focus({ preventScroll: true });
  };
  draw();
}

// Draws the page again, once the running code is done. Elements stay, and with them focus, selection and typed text.
export function redraw() {
  if (isDue) return;
  isDue = true;
  queueMicrotask(() => {
    isDue = false;
    draw();
  });
}

// Yields each child with its place. A child that draws nothing keeps its place, so its siblings keep theirs.
function* placed(children, path = "") {
  for (const [at, child] of children.entries()) {
    if (Array.isArray(child)) yield* placed(child, `${path}${at}.`);
    else if (child instanceof Tag) yield [`${child.name} ${path}${"key" in child.props ? `=${child.props.key}` : at}`, child];
    else if (child || child === 0) yield [`${path}${at}`, String(child)];
  }
}

function drawChildren(parent, children) {
  const wanted = new Map(placed(children));
  const kept = new Map();
  for (const node of [...parent.childNodes]) {
    const place = drawn.get(node)?.place;
    if (wanted.has(place)) kept.set(place, node);
    else node.remove();
  }
  let next = parent.firstChild;
  for (const [place, child] of wanted) {
    const node = kept.get(place) ?? create(child, parent);
    const before = drawn.get(node)?.props ?? {};
    drawn.set(node, { place, props: child.props });
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
    if (child instanceof Tag) drawElement(node, child, before);
    else if (node.data !== child) node.data = child;
  }
}

function create(child, parent) {
  if (!(child instanceof Tag)) return document.createTextNode(child);
  return document.createElementNS(child.name === "svg" ? SVG : parent.namespaceURI, child.name);
}

function drawElement(element, { name, props, children }, before) {
  for (const key of Object.keys({ ...before, ...props })) {
    if (props[key] !== before[key] && !NOT_ATTRIBUTES.includes(key)) setProperty(element, key, props[key]);
  }
  drawChildren(element, children);
  // A drawing overwrites typed text only if it brings a new value. A select's options may come later than its value.
  const isNew = props.value !== before.value || name === "select";
  if ("value" in props && isNew && element.value !== String(props.value ?? "")) element.value = props.value ?? "";
  if ("checked" in props) element.checked = Boolean(props.checked);
  props.ondraw?.(element);
}

function setProperty(element, key, value) {
  if (key.startsWith("on")) element[key] = value ? (event) => handle(value, event) : null;
  else if (key === "style") Object.entries(value ?? {}).forEach((pair) => element.style.setProperty(...pair));
  else if (value == null || (value === false && !key.startsWith("aria-"))) element.removeAttribute(key);
  else element.setAttribute(key, value === true && !key.startsWith("aria-") ? "" : value);
}

function handle(handler, event) {
  if (event.type === "submit") event.preventDefault();
  const outcome = handler(event);
  if (outcome instanceof Promise) outcome.finally(redraw);
  // A box that is clicked reports its change only after the click, and a drawing in between would undo it.
  if (!["checkbox", "radio"].includes(event.target.type) || event.type === "change") redraw();
}
