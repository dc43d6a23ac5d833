// Pages describe their elements with h, and render changes only what differs, so that
// focus, selection and scrolling outlast a redraw. A string only ever becomes a text node.

const svgTags = new Set(["svg", "path"]);
const drawn = new WeakMap();

/**
 * Describes an element. The selector is a tag with classes, as in "span.badge.ok".
 * The properties may be left out. Among them, `key` tells siblings apart, `on…` are
 * handlers, `vars` are CSS variables, and the rest are attributes.
 */
export function h(selector, ...rest) {
  const first = rest[0];
  const props = first?.constructor === Object && !first.tag ? { ...rest.shift() } : {};
  const [tag, ...classes] = selector.split(".");
  props.class = [...classes, props.class].filter(Boolean).join(" ") || undefined;
  return { tag, selector, props, children: rest };
}

/** Makes visible the characters that would hide or reorder the text around them. */
export function printable(text) {
  return text
    .replace(/[\x00-\x08\x0b-\x1f]/g, (c) => String.fromCharCode(0x2400 + c.charCodeAt(0)))
    .replace(/[\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g, "\ufffd");
}

/** Makes the parent's children match the description. Null, false and "" draw nothing. */
export function render(parent, children) {
  const before = drawn.get(parent) ?? new Map();
  const after = identify(children);
  for (const [id, old] of before) {
    if (!after.has(id)) old.node.remove();
  }
  let position = parent.firstChild;
  for (const [id, child] of after) {
    const old = before.get(id);
    child.node = old?.node ?? create(child);
    update(child, old);
    if (child.node === position) position = position.nextSibling;
    else parent.insertBefore(child.node, position);
  }
  drawn.set(parent, after);
}

function identify(children) {
  const identified = new Map();
  const counts = new Map();
  for (const child of [children].flat(Infinity)) {
    if (child == null || child === false || child === "") continue;
    const kind = child.tag ? `${child.selector} ${child.props.key ?? ""}` : "";
    counts.set(kind, (counts.get(kind) ?? 0) + 1);
    identified.set(`${counts.get(kind)} ${kind}`, child.tag ? { ...child } : { text: printable(String(child)) });
  }
  return identified;
}

function create({ tag }) {
  if (!tag) return document.createTextNode("");
  return svgTags.has(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
}

function update({ node, tag, text, props, children }, old) {
  if (!tag) {
    if (text !== old?.text) node.textContent = text;
    return;
  }
  // An element that is given no children may keep some of its own.
  if (children.length || old?.children.length) render(node, children);
  for (const name of Object.keys({ ...old?.props, ...props })) {
    if (name !== "key" && props[name] !== old?.props[name]) setProperty(node, name, props[name]);
  }
}

function setProperty(node, name, value) {
  if (name.startsWith("on")) node[name] = value;
  else if (name === "value") node.value = value ?? "";
  else if (name === "vars") Object.entries(value ?? {}).forEach(([key, v]) => node.style.setProperty(`--${key}`, v));
  else if (value == null || value === false) node.removeAttribute(name);
  else node.setAttribute(name, value === true ? "" : value);
}
