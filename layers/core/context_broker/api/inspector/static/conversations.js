// The list of conversations with its search, beside the one that is open.

import { call, conversationOf, imported, knownUsers, may, me } from "./api.js";
import {
  address, boundary, changing, count, day, fill, h, joined, place, remember, shorten, toMessage,
} from "./dom.js";
import { marked, readable } from "./text.js";
import { welcome } from "./welcome.js";
import {
  empty, field, filters, following, load, paged, search, tabs, titleOf, userField,
} from "./widgets.js";

const PAGE = 30;
const TITLES_SHOWN = 3;
// What a hit shows before its first matching word, and in all.
const LEAD_CHARS = 50;
const HIT_CHARS = 160;
// Each tab's title, and the module and the function that draw it.
const TABS = {
  "": ["Messages", "messages", "messagesPane"],
  window: ["Window", "workbench", "windowPane"],
  run: ["Run", "run", "runPane"],
  request: ["Request", "request", "requestPane"],
};

// A conversation that comes and goes between two polls moves only `knowledge`, by its erasure.
const TOPICS = ["conversations", "knowledge"];

// Those that are known to have had a turn through the proxy.
const proxied = new Set();

export async function mount(root) {
  const users = await knownUsers();
  const side = h("section.side", { "aria-label": "Conversations" });
  const results = following(h("div.results"), ...TOPICS);
  const pane = h("section.pane");
  const first = h("div.first");
  let listed = null;

  function markOpen() {
    const { id, at } = place().state;
    for (const link of results.querySelectorAll("a")) link.ariaCurrent =
      currency(link.dataset, id, at);
  }
  function list({ q = "", user: named = "" }) {
    listed = JSON.stringify([q, named]);
    const user = me.user_id ? "" : named;
    load(results, async () => {
      const found = await (q.trim() ? hits(q, user) : newest(user));
      root.classList.toggle("is-empty", !found);
      if (found || !first.firstChild) fill(first, !found && welcome());
      return found;
    });
  }
  function apply(values) {
    remember(values);
    list(values);
  }

  fill(root, side, pane, first);
  return async (state) => {
    const { q = "", user = "", id } = state;
    if (listed !== JSON.stringify([q, user])) {
      const query = field("Search", search("q", q, "Any words"));
      fill(side, filters(apply, query, userField(user, users, "All")), results);
      list(state);
    }
    root.classList.toggle("is-open", Boolean(id));
    markOpen();
    const cameFromList = results.contains(document.activeElement);
    await load(pane, async () => (id ? opened(state) : invitation()));
    if (cameFromList && !state.at) pane.querySelector("h1")?.focus();
  };
}

const currency = (link, id, at) =>
  link.id === id && (!link.at || String(link.at) === at) ? "true" : null;

const invitation = () =>
  empty("Choose a conversation", "Read its messages, or see the window that a model would get.");

/** Null if the broker holds none at all. */
async function newest(user) {
  const list = h("div.entries");
  const fetchPage = (seen) =>
    call("conv_search", { user_id: user, limit: PAGE, offset: seen.length });
  const draw = (each) => entry(each);
  const found = await paged(list, "conversations", `newest ${user}`, fetchPage, draw);
  if (!found.isEmpty) return [list, found.more];
  return user &&
    empty("No conversations", "This user has none. Clear the field to see everyone's.");
}

/** The proxied turn that has this correlation id, if there is one. */
async function turnOf(q, user) {
  if (!/^[\w.:-]{1,128}$/.test(q) || !may("chat_last_request")) return null;
  const { request } = await call("chat_last_request", { correlation_id: q });
  const record = request && await conversationOf(request.conversation_id);
  if (!record || (user && user !== record.user_id)) return null;
  const turn = entry(record, toMessage({ id: record.id, tab: "request", turn: request.turn }));
  return [h("h2.label", "Proxied turn"), h("div.entries", turn)];
}

async function hits(q, user) {
  const turn = await turnOf(q.trim(), user);
  const asked = { query: q, user_id: user, related_only: true, limit: PAGE };
  const { conversations } = await call("conv_search", asked);
  const records = new Map(conversations.map((each) => [each.id, each]));
  async function fetchPage(seen) {
    const page = await call("conv_search_messages", { ...asked, offset: seen.length });
    for (const { conversation_id: id } of page.messages) {
      if (!records.has(id)) records.set(id, await conversationOf(id));
    }
    return page;
  }
  const list = h("div.entries");
  const draw = (each) => hit(each, records.get(each.conversation_id));
  const found = await paged(list, "messages", JSON.stringify(asked), fetchPage, draw);
  if (found.isEmpty && !conversations.length && !turn) {
    const advice = user ? "Try other words, or clear the user." : "Try other words.";
    return [found.notices, empty("Nothing matched", advice)];
  }
  const titles = conversations.slice(0, TITLES_SHOWN).map((each) => entry(each));
  return [
    found.notices,
    turn,
    titles.length > 0 && [h("h2.label", "Conversations"), h("div.entries", titles)],
    !found.isEmpty && [h("h2.label", "Messages"), list, found.more],
  ];
}

const about = (record) =>
  joined(record.title && record.name, record.user_id, count(record.total_messages, "message"),
    day(record.created_at));

function link(target, own, ...content) {
  const { id, at } = place().state;
  const marks = { "data-id": own.id, "data-at": own.at, "aria-current": currency(own, id, at) };
  return h("a", { ...target, ...marks }, content);
}

const entry = (record, target = changing({ id: record.id })) =>
  link(target, { id: record.id }, h("strong", titleOf(record)), h("small", about(record)));

function hit(message, record) {
  const { conversation_id: id, sequence_number: at, matched_words: words } = message;
  const content = readable(message.content);
  const start = boundary(content, words.length && content.indexOf(words[0]) - LEAD_CHARS);
  const text = (start ? "…" : "") + shorten(content.slice(start), HIT_CHARS);
  const by = !words.length && "no word in common";
  return link(
    toMessage({ id, at, mark: words.join(" ") }),
    { id, at },
    h("span", marked(text, words)),
    h("small", joined(message.sender, record && titleOf(record), day(message.created_at), by)),
  );
}

async function opened(state) {
  const tab = Object.hasOwn(TABS, state.tab) ? state.tab : "";
  const back = h("a.back", changing({ id: null }), "← All conversations");
  const record = await conversationOf(state.id).catch((error) => {
    if (error.status !== 400) throw error;
  });
  if (!record) return [back, gone()];
  const { id } = record;
  // The address may have given its name.
  if (place().state.id === state.id) remember({ id });
  const heading = following(h("div"), ...TOPICS);
  let known = record;
  await load(heading, async () => {
    const latest = known ?? (await conversationOf(id));
    known = null;
    return latest ? describe(latest) : gone();
  });
  const titles = Object.fromEntries(Object.entries(TABS).map(([name, [title]]) => [name, title]));
  const caveat = following(h("div"), "conversations");
  if (tab !== "request") await load(caveat, () => proxyCaveat(id));
  const [, module, draw] = TABS[tab];
  const content = (await imported(module))[draw]({ ...state, id }, () => proxied.has(id));
  return [back, heading, tabs("Conversation", "tab", titles, tab), caveat, content];
}

/** The other tabs draw a window, and the proxy sends one only once the history no longer fits. */
async function proxyCaveat(id) {
  if (!proxied.has(id) && may("chat_last_request")) {
    const found = await call("chat_last_request", { conversation_id: id }).catch(() => null);
    if (found?.request) proxied.add(id);
  }
  return proxied.has(id) && h("p.notice.proxied", h("span",
    "This conversation goes through the proxy, which sends the whole history for as long as it " +
      "fits. This tab is about the window that takes its place after that. ",
    h("a", changing({ tab: "request" }), "See what the provider got"), "."));
}

const gone = () =>
  h("p.notice", "That conversation is not here. It was erased, or this key may not see it.");

function describe(record) {
  const facts = record.user_id && address("facts", { user: record.user_id, as: "profile" });
  return [
    h("h1", { tabindex: -1 }, titleOf(record)),
    h("p.muted", joined(about(record), count(record.total_tokens, "token")),
      facts && [" · ", h("a", { href: facts }, "profile")]),
  ];
}
