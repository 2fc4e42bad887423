// Making elements. A string is always text. Only `fromServer` reads HTML.

const policy = globalThis.trustedTypes?.createPolicy("server", { createHTML: (html) => html });
const signatures = new WeakMap();

export const find = (selector, within = document) => within.querySelector(selector);

/** `h("a.button", { href }, "Open")`. Attributes are optional, and children that are false or null are left out. */
export function h(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = document.createElement(tag);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [attribute, value] of Object.entries(attributes)) {
    if (isGiven(value)) element.setAttribute(attribute, value === true ? "" : value);
  }
  if (classes.length) element.classList.add(...classes);
  return fill(element, children);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(isGiven));
  return element;
}

/** For HTML that the server has escaped or sanitised. */
export function fromServer(html) {
  const template = h("template");
  template.innerHTML = policy?.createHTML(html) ?? html;
  return template.content;
}

/** Draws only if `data` has changed, so that polling takes away neither the focus nor a selection. */
export function redraw(element, data, draw) {
  const signature = JSON.stringify(data);
  if (signatures.get(element) !== signature) fill(element, draw(data));
  signatures.set(element, signature);
  return element;
}

/** Makes these the children, and does not touch those that are in order already. */
export function arrange(parent, children) {
  const wanted = new Set(children);
  for (const child of [...parent.children]) if (!wanted.has(child)) child.remove();
  children.forEach((child, place) => {
    if (parent.children[place] !== child) parent.insertBefore(child, parent.children[place] ?? null);
  });
}

/** Tells a screen reader. */
export function announce(text) {
  find("#announcements").textContent = text;
}

function isGiven(value) {
  return value !== false && value !== null && value !== undefined;
}
