// Draws Markdown that the server has parsed. The server chooses which elements and addresses are allowed.

import { h } from "./dom.js";

/** A node is a string, `{ tag, attributes, children }` or a list of nodes. */
export const markdown = (tree) => h(".markdown", draw(tree));

function draw(node) {
  if (typeof node === "string") return node;
  if (Array.isArray(node)) return node.map(draw);
  const { tag, attributes } = node;
  const children = draw(node.children);
  // A heading goes below those of the page and its cards.
  if (/^h\d$/.test(tag)) return h(`p.${tag}`, { role: "heading", "aria-level": 3 }, children);
  // The title shows where a link leads, whatever its text says.
  if (tag === "a") return h("a", { href: attributes.href, title: attributes.href, target: "_blank", rel: "noreferrer" }, children);
  if (tag === "table") return h(".sideways", { tabindex: 0 }, h("table", children));
  return h(tag, attributes, children);
}
