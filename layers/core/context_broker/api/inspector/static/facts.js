// One user's facts: choosing them, and showing them as a timeline, a graph or a profile.

import { call, knownUsers, me } from "./api.js";
import { count, fill, h, number, remember } from "./dom.js";
import { describeFact } from "./fact.js";
import { drawGraph } from "./graph.js";
import { drawTimeline } from "./timeline.js";
import {
  disclosure, empty, field, filters, following, load, nothingStored, notices, search, tabs,
  userField,
} from "./widgets.js";

const PAGE = 1000;
const MOST_FACTS = 5000;
// More than a profile can hold, so that all of it is shown.
const PROFILE_TOKENS = 100_000;
const VIEWS = { "": "Timeline", graph: "Graph", profile: "Profile" };
const SECTIONS = [
  ["identity", "Who they are"], ["need", "Needs"], ["request", "Standing requests"],
  ["preference", "Preferences"], ["later", "Later news, which may change the lines above"],
  [null, "Other pinned facts"],
];

export async function mount(root) {
  const users = await knownUsers();
  return (given) => {
    const state = { user: users[0], as: "", ...given };
    const result = following(h("div"), "knowledge");
    function apply(values) {
      const { user, q } = Object.assign(state, values);
      remember({ user, q });
      load(result, () => draw(state));
    }
    const contains = state.as !== "profile" &&
      field("Containing", search("q", state.q, "Any text"));
    const form = filters(apply, userField(state.user, users, "A user's id"), contains);
    fill(root, h("h1", "Facts"), form, tabs("Facts", "as", VIEWS, state.as), result);
    apply();
  };
}

async function draw(state) {
  const { user: named, q, as } = state;
  const user = me.user_id ?? named;
  if (!user) return nothingStored("Name a user to see their facts");
  if (as === "profile") return profile(user);
  const facts = [];
  let page = { has_more: true };
  while (page.has_more && facts.length < MOST_FACTS) {
    const asked = { user_id: user, contains: q, include_expired: true };
    page = await call("knowledge_list", { ...asked, limit: PAGE, offset: facts.length });
    facts.push(...page.memories);
  }
  if (!facts.length) {
    return q
      ? empty("No fact has that text", "Try fewer words.")
      : nothingStored("Nothing is known about this user yet");
  }
  return [
    page.has_more && notices([`These are the newest ${number(facts.length)}. Filter for others.`]),
    as === "graph" ? drawGraph(facts, `${user} ${q ?? ""}`, state) : drawTimeline(facts),
  ];
}

async function profile(user) {
  const found = await call("knowledge_get_context", { user_id: user, max_tokens: PROFILE_TOKENS });
  if (!found.memories.length) {
    return empty("The profile is empty", "It holds who a user is, their needs and their standing " +
      "requests. Pin any fact in the timeline to add it.");
  }
  const section = ([name, title]) => {
    const facts = found.memories.filter((fact) => fact.section === name);
    const rows = facts.map((fact) => h("li", describeFact(fact)));
    return rows.length > 0 && h("section.part", h("h2", title), h("ul.card.rows", rows));
  };
  return [
    notices(found.warnings),
    h("p.muted", "A window with a profile layer holds these whatever is asked, as far as it has " +
      `room. Together they take ${count(found.tokens_used, "token")}.`),
    SECTIONS.map(section),
    disclosure("details.aside", "profile", "As the model gets it", () => h("pre", found.context)),
  ];
}
