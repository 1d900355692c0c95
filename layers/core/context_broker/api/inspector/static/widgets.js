// The parts that several views share: loading, paging, forms, notices and tables.

import { identify, me } from "./api.js";
import { changing, fill, h, shorten } from "./dom.js";

// The broker cuts a title that it takes from a message to this many characters.
const TITLE_CHARS = 60;

const latest = new WeakMap();
// The keys of open disclosures, and the pages of each list, so that drawing again keeps them.
const opened = new Set();
const depths = new Map();

/** Fills `element` with what `produce` gives, unless a later load has overtaken it. */
export async function load(element, produce, { quietly = false } = {}) {
  const turn = { produce };
  const isCurrent = () => latest.get(element) === turn;
  latest.set(element, turn);
  if (!quietly) element.setAttribute("aria-busy", "true");
  const content = await produce(isCurrent).catch((error) =>
    failure(error, () => load(element, produce)),
  );
  if (!isCurrent()) return;
  const focused = element.contains(document.activeElement) && nameOf(document.activeElement);
  fill(element, content).removeAttribute("aria-busy");
  if (!focused) return;
  const controls = element.querySelectorAll("a, button, summary, select, [tabindex]");
  const successor = [...controls].find((each) => nameOf(each) === focused);
  if (!successor) element.tabIndex = -1;
  (successor ?? element).focus({ preventScroll: true });
}

/** What tells a control from the others, in this drawing and in the next. */
const nameOf = (control) =>
  [
    control.tagName,
    control.closest("[data-key]")?.dataset.key,
    control.dataset.focus ?? (control.name || control.href || control.ariaLabel),
    control.matches("button:not([data-focus])") && control.textContent,
  ].join();

/** Has an element's last load done again whenever one of the broker's `topics` changes. */
export function following(element, ...topics) {
  element.dataset.follows = topics.join(" ");
  return element;
}

export function reload(...topics) {
  const stale = [...document.querySelectorAll("[data-follows]")].filter(
    (each) => latest.has(each) && topics.some((topic) => each.dataset.follows.includes(topic)),
  );
  return Promise.all(stale.map((each) => load(each, latest.get(each).produce, { quietly: true })));
}

export function loading(produce, name = "div") {
  const element = h(name);
  load(element, produce);
  return element;
}

export function failure(error, again) {
  const mayPass = again && ![403, 404].includes(error.status);
  const retry = error.needsReload ? () => identify().then(() => location.reload(), again) : again;
  return h("p.notice.bad", { role: "alert" }, error.message, mayPass && button("Try again", retry));
}

export function titleOf({ id, title, name }) {
  const wasCut = [...(title ?? "")].length === TITLE_CHARS;
  const shown = wasCut ? shorten(title, title.length - 1) : title;
  return shown || name || `Untitled ${id.slice(0, 8)}`;
}

/** Pairs of a figure and what it is. */
export const figures = (pairs) =>
  h("div.figures",
    pairs.map(([value, label]) => h("p.card", h("strong", value), h("small", label))));

export const button = (label, onclick, name = "button") =>
  h(name, { type: "button", onclick }, label);
export const badge = (text, tone = "plain") => h(`span.badge.${tone}`, text);
export const notices = (warnings = []) => warnings.map((text) => h("p.notice", text));
export const field = (label, control) => h("label.field", h("span", label), control);

export const empty = (title, advice, command) =>
  h("div.empty", h("h3", title), h("p", advice), command && h("code", command));

export const nothingStored = (title) =>
  empty(
    title,
    "Bring in your chat history, or connect an agent and talk to it.",
    "context-broker import FILE",
  );

/** A button that fetches more with `step`, and stays for as long as that gives true. */
export function more(label, step) {
  const problem = h("div");
  let isWorking = false;
  async function advance() {
    if (isWorking) return;
    isWorking = true;
    try {
      fill(problem);
      if (!(await step()) && holder.isConnected) {
        // The keyboard's place would go with the button.
        const before = holder.previousElementSibling;
        holder.remove();
        Object.assign(before ?? {}, { tabIndex: -1 }).focus?.({ preventScroll: true });
      }
    } catch (error) {
      fill(problem, failure(error));
    }
    isWorking = false;
  }
  const holder = h("div.more", button(label, advance), problem);
  return holder;
}

/** Draws a tool's pages into `list`, as many as the list with this `key` last had. */
export async function paged(list, listing, key, fetchPage, draw) {
  const items = [];
  let warnings;
  let depth = 0;
  async function step() {
    const page = await fetchPage(items);
    warnings = page.warnings;
    items.push(...page[listing]);
    list.append(...page[listing].map(draw));
    depths.set(key, Math.max(++depth, depths.get(key) ?? 0));
    return page.has_more;
  }
  let hasMore = await step();
  while (hasMore && depth < depths.get(key)) hasMore = await step();
  const rest = hasMore && more("More", step);
  return { isEmpty: !items.length, notices: notices(warnings), more: rest };
}

/** A form that calls `apply` with its values on Enter, or once a field has settled. */
export function filters(apply, ...fields) {
  let timer;
  function submit(event) {
    event?.preventDefault();
    clearTimeout(timer);
    if (form.isConnected) apply(Object.fromEntries(new FormData(form)));
  }
  function oninput() {
    clearTimeout(timer);
    timer = setTimeout(submit, 350);
  }
  const enter = h("button", { hidden: true }, "Apply");
  const form = h("form.filters", { onsubmit: submit, oninput, autocomplete: "off" }, fields, enter);
  return form;
}

export const search = (name, value, placeholder) =>
  h("input", { type: "search", name, value, placeholder });

/** `options` are pairs of a value and its label. */
export const choice = (name, options, chosen) =>
  h(
    "select",
    { name },
    options.map(([value, label]) => h("option", { value, selected: value === chosen }, label)),
  );

/** Any name may be typed, since the suggestions may not be all that there are. */
export function userField(value, users, placeholder) {
  const own = me.user_id ? { value: me.user_id, readonly: true } : { value, list: "users" };
  const input = h("input", { name: "user", placeholder, ...own });
  const suggestions = users.map((user) => h("option", { value: user }));
  return field("User", [input, h("datalist", { id: "users" }, suggestions)]);
}

/** Each tab sets `key` in the address to its name in `titles`. */
export const tabs = (label, key, titles, current) =>
  h(
    "nav.tabs",
    { "aria-label": label },
    Object.entries(titles).map(([name, title]) => {
      const marks = { "aria-current": name === current && "page", "data-focus": title };
      return h("a", { ...changing({ [key]: name }), ...marks }, title);
    }),
  );

/** A dialog that stays open, with the reason, if `act` fails. */
export function ask(title, content, verb, act) {
  const problem = h("div");
  const confirm = h(verb === "Delete" ? "button.primary.danger" : "button.primary", verb);
  async function onsubmit(event) {
    event.preventDefault();
    confirm.disabled = true;
    try {
      await act();
      dialog.close();
      await reload("knowledge");
    } catch (error) {
      fill(problem, failure(error));
    }
    confirm.disabled = false;
  }
  const cancel =
    button(verb === "Delete" ? "Keep it" : "Cancel", () => dialog.close(), "button.end");
  const dialog = h(
    "dialog.card",
    { "aria-label": title, onclose: () => dialog.remove() },
    h("form", { onsubmit, autocomplete: "off" }, h("h2", title), content, problem,
      h("div.line", cancel, confirm)),
  );
  document.body.append(dialog);
  dialog.showModal();
}

/** Its content is made when it is first opened. `key` names it from one drawing to the next. */
export function disclosure(name, key, summary, produce) {
  const body = h("div.body");
  const details = h(name, { "data-key": key, open: opened.has(key) }, h("summary", summary), body);
  const make = () => latest.has(body) || load(body, async () => produce());
  details.addEventListener("toggle", () => {
    opened[details.open ? "add" : "delete"](key);
    if (details.open) make();
  });
  if (details.open) make();
  return details;
}

export const row = (...cells) => h("tr", cells.map((cell) => h("td", cell)));

export function table(label, headings, body) {
  const head = h("thead", h("tr", headings.map((text) => h("th", { scope: "col" }, text))));
  const region = { tabindex: 0, role: "region", "aria-label": label };
  return h("div.card.scrolls", region, h("table", head, body));
}
