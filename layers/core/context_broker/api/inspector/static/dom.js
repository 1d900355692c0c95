// Building elements. A string only ever becomes a text node, so stored text stays text.

const RIGHT_TO_LEFT = /[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]/;
const SEGMENTERS = ["word", "grapheme"].map((by) => new Intl.Segmenter([], { granularity: by }));
const LONGEST_WORD = 30;
const CENTS = { minimumFractionDigits: 2, maximumFractionDigits: 2 };

/** `h("a.row.quiet", {href, onclick}, ...children)`. The attributes may be left out. */
export const h = (name, ...parts) => build((tag) => document.createElement(tag), name, parts);
export const svg = (name, ...parts) =>
  build((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag), name, parts);

function build(create, name, parts) {
  const [tag, ...classes] = name.split(".");
  const element = create(tag);
  if (classes.length) element.classList.add(...classes);
  const attributes = parts[0]?.constructor === Object ? parts.shift() : {};
  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith("on")) element.addEventListener(key.slice(2), value);
    else if (key === "style") Object.assign(element.style, value);
    else if (value !== false && value != null) element.setAttribute(key, value);
  }
  return fill(element, parts);
}

/** Replaces the children. Lists are flattened, and `condition && child` may be used. */
export function fill(element, ...children) {
  const content = new DocumentFragment();
  for (const child of children.flat(Infinity)) if (child) content.append(child);
  element.replaceChildren(content);
  return element;
}

export const number = (value) => value.toLocaleString("en");
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
export const words = (name) => name.replaceAll("_", " ");
export const day = (time) => new Date(time).toLocaleDateString([], { dateStyle: "medium" });
export const moment = (time) =>
  new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });

export const dollars = (value) =>
  `$${value.toLocaleString("en", value && value < 0.1 ? { maximumSignificantDigits: 2 } : CENTS)}`;

/** The nearest place at or before `index` that splits no word, or failing that no character. */
export function boundary(text, index) {
  if (index <= 0 || index >= text.length) return Math.max(0, Math.min(index, text.length));
  const near = text.slice(0, index + LONGEST_WORD);
  const [word, character] = SEGMENTERS.map((each) => each.segment(near).containing(index).index);
  return index - word < Math.min(LONGEST_WORD, index / 2) ? word : character;
}

export const shorten = (text, most) =>
  text.length > most ? `${text.slice(0, boundary(text, most)).trimEnd()}…` : text;

/** A part that reads from the right is isolated, or it would draw its neighbours into its order. */
export const joined = (...parts) =>
  parts.filter(Boolean).map((part) => (RIGHT_TO_LEFT.test(part) ? `\u2068${part}\u2069` : part))
    .join(" · ");

/** The address of a view. It holds the view's state, so it can be bookmarked. */
export function address(section, state = {}) {
  const query = new URLSearchParams(Object.entries(state).filter(([, value]) => value));
  return `#${section}${query.size ? "?" : ""}${query}`;
}

/** The present address with a change. What belongs to one record does not go with another. */
function changed(change) {
  const { section, state } = place();
  const { q, user, space } = state;
  const isOther = Object.hasOwn(change, "id") && change.id !== state.id;
  return address(section, { ...(isOther ? { q, user, space } : state), ...change });
}

/** The attributes of a link that makes a change, and keeps whatever else is then in the address. */
export const changing = (change) =>
  ({ href: changed(change), "data-change": JSON.stringify(change) });

/** Of a link to one message, which replaces the message or the turn that was chosen. */
export const toMessage = (change) =>
  changing({ tab: null, at: null, message: null, mark: null, turn: null, ...change });

/** Records a change of state in the address, without drawing the view again. */
export function remember(change) {
  const { section, state } = place();
  history.replaceState(null, "", address(section, { ...state, ...change }));
  dispatchEvent(new Event("remembered"));
}

for (const type of ["hashchange", "remembered"]) {
  addEventListener(type, () => {
    for (const link of document.querySelectorAll("a[data-change]")) {
      link.href = changed(JSON.parse(link.dataset.change));
    }
  });
}

export function place() {
  const [section, query] = location.hash.slice(1).split("?");
  return { section, state: Object.fromEntries(new URLSearchParams(query)) };
}
