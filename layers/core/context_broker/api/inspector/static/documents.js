// Spaces and documents: who shares what, searching it, and reading a document's passages.

import { call, may, me } from "./api.js";
import { address, changing, count, day, fill, h, joined, remember } from "./dom.js";
import { describeFact } from "./fact.js";
import { longText } from "./text.js";
import {
  ask, badge, button, empty, field, filters, following, load, loading, paged, search, userField,
} from "./widgets.js";

const PAGE = 50;
const BEFORE_TARGET = 2;
const NAMES_SHOWN = 12;

const live = (produce) => following(loading(produce), "knowledge");
const ownerOf = (record) => (record.space ? `space ${record.space}` : `user ${record.user_id}`);
const part = (title, ...content) => h("section.part", h("h2", title), content);

export function mount(root) {
  return async (state) => {
    if (state.id) return reader(root, state);
    const { users } = may("overview_get") ? await call("overview_get") : { users: [] };
    const { space } = state;
    const result = live(() => library(state, users));
    function apply(values) {
      remember(values);
      load(result, () => library({ ...state, ...values }, users));
    }
    const whose = !space &&
      userField(state.user, users.map((each) => each.user_id), "Spaces only");
    fill(
      root,
      space && h("a", changing({ space: null }), "← All spaces and documents"),
      h("h1", space ? `Space ${space}` : "Documents"),
      filters(apply, field("Search", search("q", state.q, "Any words")), whose),
      result,
    );
  };
}

async function library({ q = "", user, space }, users) {
  const whose = space ? { space } : { user_id: me.user_id ?? user };
  if (q.trim()) return matches({ ...whose, query: q });
  const [spaces, documents, facts] =
    await Promise.all([spaceCards(space), listed(whose), space && sharedFacts(space)]);
  const others = !space && !whose.user_id && users.filter((each) => each.documents);
  const links = (others || []).map((each) =>
    h("a", changing({ user: each.user_id }), `${each.user_id} (${each.documents})`));
  const title = whose.user_id ? "Documents of this user, and of their spaces" : "Shared documents";
  return [
    spaces,
    part(title, documents),
    links.length > 0 && part("Users' own documents", h("p.line", links)),
    facts,
  ];
}

function people(names) {
  const shown = names.slice(0, NAMES_SHOWN).map((name) => (name === "*" ? "everyone" : name));
  const others = names.length - shown.length;
  return (shown.join(", ") || "admins only") + (others ? ` and ${count(others, "other")}` : "");
}

async function spaceCards(only) {
  if (!may("space_list")) return null;
  const list = h("ul.spaces");
  const card = ({ name, members, writers }) =>
    h("li.card", { hidden: Boolean(only) && only !== name },
      !only && h("a", changing({ space: name }), h("strong", name)),
      h("small", `Read by ${people([...new Set([...members, ...writers])])}`),
      h("small", `Written by ${people(writers)}`));
  const fetchPage = (seen) => call("space_list", { offset: seen.length });
  const found = await paged(list, "spaces", "spaces", fetchPage, card);
  if (only) return list;
  const none = h("p.muted", "None yet. A space shares facts and documents among users. " +
    "An admin makes one with ", h("code", "space_put"), ".");
  return part("Spaces", found.isEmpty ? none : [list, found.more]);
}

const about = (record) =>
  joined(ownerOf(record), record.project, record.format,
    record.pages && count(record.pages, "page"), count(record.passages, "passage"),
    day(record.updated_at));

async function listed(whose) {
  const list = h("ul.card.rows");
  const fetchPage = (seen) => call("doc_search", { ...whose, limit: PAGE, offset: seen.length });
  const draw = (each) =>
    h("li.line", h("a", changing({ id: each.id }), each.name), h("small.end", about(each)));
  const found = await paged(list, "documents", JSON.stringify(whose), fetchPage, draw);
  const owner = whose.user_id ? "--user NAME" : "--space NAME";
  return found.isEmpty
    ? empty("No documents here", "Add files or folders.", `context-broker docs add PATH ${owner}`)
    : [list, found.more];
}

async function sharedFacts(space) {
  if (!may("knowledge_list")) return null;
  const list = h("ul.card.rows");
  const fetchPage = (seen) => call("knowledge_list", { space, limit: PAGE, offset: seen.length });
  const draw = (fact) => h("li", describeFact(fact));
  const found = await paged(list, "memories", `facts ${space}`, fetchPage, draw);
  return !found.isEmpty && part("Shared facts", list, found.more);
}

const placeOf = ({ heading, page, number }) =>
  joined(`Passage ${number + 1}`, heading, page && `page ${page}`);

async function matches(asked) {
  const list = h("ul.card.rows");
  const fetchPage = (seen) => call("doc_search", { ...asked, offset: seen.length });
  const draw = (each) =>
    h("li", h("div.line",
      h("a", changing({ id: each.document_id, at: String(each.number) }), each.name),
      h("small", joined(placeOf(each), ownerOf(each)))), longText(each.content));
  const found = await paged(list, "passages", JSON.stringify(asked), fetchPage, draw);
  const advice = asked.space || asked.user_id
    ? "Try other words."
    : "Try other words, or name a user to search their own documents too.";
  return [found.notices, found.isEmpty ? empty("Nothing matched", advice) : [list, found.more]];
}

async function reader(root, state) {
  const content = following(h("div"), "knowledge");
  fill(root, h("a", changing({ id: null }), "← All documents"), content);
  await load(content, () => passages(state).catch((error) => {
    if (error.status !== 404 && error.status !== 400) throw error;
    return h("p.notice", "That document is not here. It was erased, or this key may not see it.");
  }));
  content.querySelector(".target")?.focus();
}

async function passages({ id, at, used = "" }) {
  const quoted = used.split(" ").filter(Boolean).map(Number);
  const first = Math.max((Number(at) || 0) - BEFORE_TARGET, 0);
  let record;
  async function fetchPage(seen) {
    const page = await call("doc_get", { document_id: id, offset: first + seen.length });
    record = page.document;
    return page;
  }
  function draw(passage) {
    const [isUsed, isTarget] = [quoted.includes(passage.number), String(passage.number) === at];
    return h(
      `li${isUsed ? ".used" : ""}${isTarget ? ".target" : ""}`,
      { tabindex: isTarget && -1 },
      h("small.line", placeOf(passage), isUsed && badge("used", "good")),
      longText(passage.content.trim()),
    );
  }
  const list = h("ol.card.rows.passages");
  const found = await paged(list, "passages", `${id} ${first}`, fetchPage, draw);
  const remove = () => ask("Delete this document?",
    h("p.muted", "No window or open chat will quote it any more. This cannot be undone."), "Delete",
    () => call("doc_delete", { document_id: id }));
  const jumps = quoted.map((each) => h("a", changing({ at: String(each) }), `passage ${each + 1}`));
  const space = record.space && address("documents", { space: record.space });
  return [
    h("div.line", h("h1", record.name),
      may("doc_delete") && button("Delete", remove, "button.end")),
    h("p.muted", about(record), space && [" · ", h("a", { href: space }, "its space")]),
    h("p.line.hint", jumps.length > 0 && ["Used by the window or turn that you came from:", jumps],
      first > 0 && h("a.end", changing({ at: null }), "Read from the start")),
    list,
    found.more,
  ];
}
