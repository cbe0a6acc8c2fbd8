// Builds and updates elements. Strings only ever become text nodes or attribute values, never markup.

const HANDLERS = ["onclick", "oninput", "onchange", "onsubmit", "onkeydown", "ontoggle"];
const KEPT = ["open", "aria-busy"]; // attributes that a person's actions set, and no page

/** h("a.button.primary", { href }, "New"). The attributes may be left out, and so may any child. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag || "div");
  if (classes.length) element.className = classes.join(" ");
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (value === null || value === undefined || value === false) continue;
    if (HANDLERS.includes(name)) element[name] = value;
    else if (name === "style") Object.assign(element.style, value);
    else element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...children.flat(Infinity).filter(Boolean));
  return element;
}

/** Gives `parent` these children by changing what differs, so focus, selection and typed text stay. */
export function patch(parent, ...children) {
  const wanted = children.flat(Infinity).filter(Boolean);
  const keyOf = (node) => node.dataset?.key;
  const keys = new Set(wanted.map(keyOf));
  for (const old of [...parent.children]) if (keyOf(old) && !keys.has(keyOf(old))) old.remove();
  wanted.forEach((node, index) => {
    const old = parent.childNodes[index];
    if (old === node) return;
    if (old?.nodeName === node.nodeName && keyOf(old) === keyOf(node)) update(old, node);
    else if (!old || (keyOf(old) && keyOf(node))) parent.insertBefore(node, old ?? null);
    else old.replaceWith(node);
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}

function update(old, node) {
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== node.data) old.data = node.data;
    return;
  }
  if (old.defaultValue !== node.defaultValue && old !== document.activeElement) old.value = node.defaultValue;
  if (old.defaultChecked !== node.defaultChecked) old.checked = node.defaultChecked;
  if (old.defaultSelected !== node.defaultSelected) old.selected = node.defaultSelected;
  for (const { name } of [...old.attributes]) if (!KEPT.includes(name) && !node.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of node.attributes) {
    if (old.getAttribute(name) === value) continue;
    if (name === "style") old.style.cssText = node.style.cssText;
    else old.setAttribute(name, value);
  }
  for (const name of HANDLERS) old[name] = node[name];
  patch(old, [...node.childNodes]);
}
