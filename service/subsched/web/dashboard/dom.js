// Making and changing nodes. Text reaches the document only as text nodes, never as markup.

export const byId = (id) => document.getElementById(id);

/** A child that is false or null is left out. */
export function element(tag, attributes = {}, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) if (value !== null) node.setAttribute(name, value);
  node.append(...present(children));
  return node;
}

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);
const keyOf = (node) => node.dataset?.key;

/** Makes `parent` look as if it held `children`. Its nodes are kept, so that focus, selection and clicks survive. */
export function update(parent, ...children) {
  const hadFocus = parent.contains(document.activeElement);
  patchChildren(parent, element("div", {}, ...children));
  if (hadFocus && !parent.contains(document.activeElement)) parent.closest("[tabindex]").focus({ preventScroll: true });
}

function patchChildren(parent, model) {
  const unused = Map.groupBy(parent.childNodes, (node) => `${node.nodeName} ${keyOf(node)}`);
  const nodes = [...model.childNodes].map((child) => {
    const old = unused.get(`${child.nodeName} ${keyOf(child)}`)?.shift();
    return old ? patched(old, child) : child;
  });
  for (const node of [...unused.values()].flat()) node.remove();
  nodes.forEach((node, index) => {
    if (!node.contains(document.activeElement)) {
      if (parent.childNodes[index] !== node) parent.insertBefore(node, parent.childNodes[index] ?? null);
    } else {
      // Moving it would take its focus, so the others make way.
      while (parent.childNodes[index] !== node) node.after(parent.childNodes[index]);
    }
  });
}

function patched(node, model) {
  if (node.isEqualNode(model)) return node;
  if (node instanceof Text) return Object.assign(node, { data: model.data });
  for (const { name, value } of model.attributes) if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  for (const name of node.getAttributeNames()) if (!model.hasAttribute(name)) node.removeAttribute(name);
  patchChildren(node, model);
  return node;
}

export const show = (id, ...children) => update(byId(id), ...children);
