// Decision traces, and the rules, anti-patterns, skills and agents that guide later tasks.

import { call, may } from "./api.js";
import { day, fill, h, joined, remember, words } from "./dom.js";
import { longText } from "./text.js";
import {
  badge, button, disclosure, empty, failure, field, filters, following, load, loading, paged,
  reload, search, tabs,
} from "./widgets.js";

const PAGE = 50;
// Each kind's title, and what to do when there are none.
const KINDS = {
  rule: ["Rules", "A decision that worked three times becomes one. Report with", "trace_validate"],
  anti_pattern: ["Anti-patterns", "A decision that failed twice becomes one. Report with",
    "trace_validate"],
  skill: ["Skills", "Load a folder of SKILL.md files.", "context-broker skills FOLDER"],
  agent: ["Agents", "Describe the agents that a task can be routed to with", "guidance_put"],
  waiting: ["Waiting"],
};

export function mount(root) {
  return ({ kind, q }) => {
    const isGuidance = Object.hasOwn(KINDS, kind);
    const titles =
      Object.fromEntries(Object.entries(KINDS).map(([name, [title]]) => [name, title]));
    fill(
      root,
      h("h1", "Lessons"),
      tabs("Lessons", "kind", { "": "Decisions", ...titles }, isGuidance ? kind : ""),
      isGuidance ? following(loading(() => listed(kind)), "knowledge") : decisions(q),
    );
  };
}

function decisions(query) {
  const result = following(loading(() => traces(query)), "knowledge");
  function apply({ q }) {
    remember({ q });
    load(result, () => traces(q));
  }
  return [filters(apply, field("Search", search("q", query, "A task or a topic"))), result];
}

async function traces(query) {
  const list = h("div.card.rows");
  const fetchPage = (seen) => call("trace_search", { query, limit: PAGE, offset: seen.length });
  const found = await paged(list, "traces", `traces ${query}`, fetchPage, trace);
  const order = query?.trim() &&
    h("p.muted.hint", "Closest first. Even the closest may have nothing to do with your words.");
  if (!found.isEmpty) return [found.notices, order, list, found.more];
  return query
    ? empty("Nothing matches", "Try other words.")
    : empty("No decisions yet", "Have an agent say what it did, and why, with", "trace_record");
}

/** Pairs of a term and its text. Those with no text are left out. */
const definitions = (pairs) =>
  h("dl", pairs.map(([term, text]) => text && [h("dt", term), h("dd", longText(text))]));

function trace(record) {
  const { confidence, successes, failures } = record;
  const tone = successes > failures ? "good" : failures > successes ? "bad" : "plain";
  const summary = [
    h("strong", record.intent),
    h("span.muted.about", record.action),
    h("span.end.line", badge(words(record.status), tone),
      h("span.figure", `${Math.round(100 * confidence)}% confidence`)),
  ];
  return disclosure("details", record.id, summary, () =>
    definitions([
      ["Did", record.action],
      ["Because", record.justification],
      ["Constraints", record.constraints.join("\n")],
      ["Outcomes", `${successes} worked, ${failures} failed`],
      ["Tools", record.tool_calls.map((each) => each.name).join(", ")],
      ["Concepts", record.concepts.join(", ")],
      ["Recorded", joined(day(record.created_at), record.agent, record.user_id, record.project)],
    ]),
  );
}

const listed = (kind) => (kind === "waiting" ? waiting() : guidance(kind));

async function waiting() {
  const list = h("div.card.rows");
  const fetchPage = (seen) =>
    call("list_skills", { waiting: true, limit: PAGE, offset: seen.length });
  const found = await paged(list, "skills", "waiting", fetchPage, proposal);
  return found.isEmpty
    ? empty("Nothing is waiting", "What is learnt from one user waits here to be shared.")
    : [list, found.more];
}

function proposal({ id, kind, name, description, tags, project, user_id: user, agent }) {
  const problem = h("div");
  const review = (approve) => () => call("guidance_review", { id, approve }).then(
    () => reload("knowledge"),
    (error) => fill(problem, failure(error)),
  );
  const summary = [h("strong", name), h("span.muted.about", description), badge(user)];
  return disclosure("details", id, summary, () => [
    definitions([
      [kind === "rule" ? "Rule" : "Anti-pattern", description],
      ["Tags", tags.join(", ")],
      ["Learnt from", joined(user, agent, project)],
    ]),
    may("guidance_review") &&
      h("p.line", button("Approve", review(true)), button("Reject", review(false))),
    problem,
  ]);
}

async function guidance(kind) {
  const list = h("div.card.rows");
  const fetchPage = (seen) =>
    call("list_skills", { kind, every_version: true, limit: PAGE, offset: seen.length });
  const found = await paged(list, "skills", kind, fetchPage, (each) => skill(kind, each));
  const [title, ...advice] = KINDS[kind];
  return found.isEmpty ? empty(`No ${title.toLowerCase()} yet`, ...advice) : [list, found.more];
}

function skill(kind, { id, name, description, project, user_id: user, agent }) {
  const about = h("span.muted.about", description);
  const summary =
    [h("strong", name), about, [user, agent, project].map((each) => each && badge(each))];
  return disclosure("details", id, summary, async () => {
    const whole = await call("load_skill", { kind, name, id });
    const origins = Object.entries(whole.provenance ?? {}).map(
      ([key, value]) => `${words(key)}: ${JSON.stringify(value)}`,
    );
    return definitions([
      ["When", whole.description],
      ["Says", whole.body],
      ["For", whole.user_id ? `The user ${whole.user_id}` : "Every user"],
      ["Agent", whole.agent],
      ["Project", whole.project],
      ["Files", whole.globs.join(", ")],
      ["Tags", whole.tags.join(", ")],
      ["Origin", [joined(whole.origin, day(whole.updated_at)), ...origins].join("\n")],
    ]);
  });
}
