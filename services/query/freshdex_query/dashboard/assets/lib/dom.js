// Views describe the page with `h`, and `patch` changes only what differs. So focus, selection and typed text outlive
// a refresh, and a string can only ever become text.

const SVG = "http://www.w3.org/2000/svg";
const shown = new WeakMap();

/** `h("a.big", {href}, "text")`. The properties are optional. `key` tells apart siblings that may change places. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const props = rest[0]?.constructor === Object ? rest.shift() : {};
  return new Description(tag, { ...props, class: [...classes, props.class ?? ""].join(" ").trim() || null }, rest);
}

class Description {
  constructor(tag, props, children) {
    Object.assign(this, { tag, props, children });
  }
}

export function patch(parent, children) {
  const before = shown.get(parent) ?? new Map();
  const wanted = new Map(identify(children));
  for (const [id, { node }] of before) if (!wanted.has(id)) node.remove();

  const after = new Map();
  let next = parent.firstChild;
  for (const [id, child] of wanted) {
    const { node = create(parent, child), props = {} } = before.get(id) ?? {};
    if (child instanceof Description) {
      setProps(node, props, child.props);
      patch(node, child.children);
    } else if (node.data !== child) node.data = child;

    if (node === next) next = next.nextSibling;
    else if (node.isConnected && parent.moveBefore) parent.moveBefore(node, next);
    else parent.insertBefore(node, next);
    after.set(id, { node, props: child.props });
  }
  shown.set(parent, after);
}

/** A child that is left out keeps its place in the count, so its siblings keep their nodes. */
function identify(children, path = "") {
  return children.flatMap((child, index) => {
    if (Array.isArray(child)) return identify(child, `${path}${index}.`);
    if (child instanceof Description) return [[`${path}${child.tag}:${child.props.key ?? index}`, child]];
    return child === null || child === undefined || child === false ? [] : [[`${path}${index}`, String(child)]];
  });
}

function create(parent, child) {
  if (!(child instanceof Description)) return document.createTextNode("");
  const isSvg = child.tag === "svg" || parent instanceof SVGElement;
  return isSvg ? document.createElementNS(SVG, child.tag) : document.createElement(child.tag);
}

function setProps(node, before, after) {
  for (const name of Object.keys({ ...before, ...after })) {
    const value = after[name];
    if (name === "key" || value === before[name]) continue;
    if (name.startsWith("--")) node.style.setProperty(name, value ?? "");
    else if (name.startsWith("on") || name === "value" || name === "selected") node[name] = value ?? "";
    else if (value === null || value === undefined || value === false) node.removeAttribute(name);
    else node.setAttribute(name, value === true ? "" : value);
  }
}

/** For `onsubmit`: hands over the form's fields, in place of loading a page. */
export const submitted = (handle) => (event) => {
  event.preventDefault();
  handle(Object.fromEntries(new FormData(event.target)));
};
