"use strict";

const find = (selector) => document.querySelector(selector);
const number = (count) => count.toLocaleString("en-US", { maximumFractionDigits: 2 });
const plural = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
const clock = (time) => time.slice(0, 19).replace("T", " ");

// Control and direction characters are spelled out, so that a name cannot pose as another.
const visible = (text) =>
  text.replace(/(?!\n)[\p{Cc}\p{Cf}]/gu, (char) => `\\u{${char.codePointAt(0).toString(16)}}`);

// Every string becomes a text node, and is never parsed as HTML. Falsy children are left out.
function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (name.startsWith("--")) node.style.setProperty(name, value);
    else node.setAttribute(name, value);
  }
  node.replaceChildren();
  for (const child of children.flat()) {
    if (child) node.append(child instanceof Node ? child : visible(child));
  }
  return node;
}

const html = (tag, attributes, ...children) =>
  fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const put = (selector, ...children) => fill(find(selector), {}, children);

function table(headers, rows) {
  const line = (tag, cells) => html("tr", {}, cells.map((cell) => html(tag, {}, cell)));
  return html("table", {},
    html("thead", {}, line("th", headers)), html("tbody", {}, rows.map((cells) => line("td", cells))));
}
