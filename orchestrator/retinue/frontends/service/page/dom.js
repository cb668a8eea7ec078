// Making and updating elements. A string only ever becomes a text node, never markup.

export const byId = (id) => document.getElementById(id);

export const html = (tag, attributes, ...children) => build(document.createElement(tag), attributes, children);

export const svg = (tag, attributes, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const isGiven = (value) => value !== false && value !== null && value !== undefined;

function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element[name] = value;
    else if (isGiven(value)) element.setAttribute(name, value);
  }
  for (const child of children.flat()) if (isGiven(child)) element.append(child);
  return element;
}

/** Give `parent` this content. Nodes are kept where possible, so focus, selected text and clicks survive a redraw. */
export function show(parent, ...children) {
  patch(parent, html("div", {}, ...children));
}

function patch(parent, model) {
  const wanted = [...model.childNodes];
  const ids = new Set(wanted.map((node) => node.id));
  for (const child of [...parent.children]) if (child.id && !ids.has(child.id)) child.remove();
  wanted.forEach((node, index) => {
    const old = parent.childNodes[index];
    if (old?.nodeName !== node.nodeName || old.id !== node.id) parent.insertBefore(node, old ?? null);
    else if (!old.isEqualNode(node)) update(old, node);
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}

function update(old, node) {
  if (old instanceof Text) {
    old.data = node.data;
    return;
  }
  for (const name of old.getAttributeNames()) if (!node.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of node.attributes) old.setAttribute(name, value);
  patch(old, node);
}

/** Carry out what the user asked for, and say so if it fails. */
export async function act(action) {
  show(byId("complaint"));
  try {
    await action();
  } catch (error) {
    show(byId("complaint"), `That did not work: ${error.message}`);
  }
}
