// Drawing a window: its budget as a stacked bar, and each layer with its reasons.

import { address, count, h, joined, number, toMessage, words } from "./dom.js";
import { drawSent } from "./exchanges.js";
import { longText } from "./text.js";
import { badge, disclosure } from "./widgets.js";

// A title and a colour for each shipped layer. A custom builder's layers go by their own names.
const LAYERS = new Map(
  Object.entries({
    system_prompt: ["System prompt", "slate"],
    profile: ["Profile", "olive"],
    requests: ["Requests and pins", "rose"],
    work_log: ["Work log", "brown"],
    archival_summary: ["Archival summary", "plum"],
    chunk_summaries: ["Chunk summaries", "violet"],
    summarized: ["Summaries", "violet"],
    recent_messages: ["Recent messages", "blue"],
    immediate: ["Recent messages", "blue"],
    semantic_messages: ["Recalled messages", "teal"],
    persistent: ["Worth keeping", "green"],
    knowledge_graph: ["Facts", "amber"],
    documents: ["Documents", "orange"],
    lessons: ["Lessons", "pink"],
    tools: ["Brokered tools", "sky"],
  }),
);

// A label and a tone for each form in which a message can be in a window.
export const FORMS = {
  verbatim: ["in the window", "good"],
  clipped: ["clipped", "warn"],
  quoted: ["quoted", "good"],
  summarised: ["summarised", "plain"],
  logged: ["in the work log", "plain"],
  left_out: ["not in the window", "bad"],
};

// The most that an explanation lists for one layer.
const LEFT_OUT_LISTED = 10;

const titleOf = (name) => LAYERS.get(name)?.[0] ?? words(name);
const paint = (name) => ({ background: `var(--${LAYERS.get(name)?.[1] ?? "slate"})` });
const span = ({ first_sequence: first, last_sequence: last }) =>
  first && (first === last ? `message ${first}` : `messages ${first}–${last}`);

/** Why a message has its place, with the layer under the title that the Window tab gives it. */
export const reasonOf = ({ reason, layer }) =>
  layer ? reason.replace(`layer ${layer} `, `layer “${titleOf(layer)}” `) : reason;

export function drawWindow(context, conversation) {
  const { total_tokens_used: used, max_token_budget: budget } = context;
  const share = (tokens) => `${Math.round((100 * tokens) / budget)}%`;
  const rows = [];
  const segments = [];

  for (const [name, tier] of Object.entries(context.context_tiers)) {
    const summary = [
      h("span.swatch", { style: paint(name) }),
      h("strong", titleOf(name)),
      h("span.muted.about", describe(context, name)),
      h("span.end.figure", number(tier.tokens), h("span.muted.share", share(tier.tokens))),
    ];
    const body = () => layerBody(context, name, conversation);
    const row = disclosure("details.layer", `layer ${name}`, summary, body);
    rows.push(row);

    function onclick() {
      row.open = true;
      row.firstChild.focus();
    }
    const title = `${titleOf(name)}: ${count(tier.tokens, "token")}`;
    const style = { ...paint(name), width: `${(100 * tier.tokens) / budget}%` };
    const attributes = { type: "button", title, "aria-label": title, style, onclick };
    if (tier.tokens) segments.push(h("button", attributes, h("span", titleOf(name))));
  }
  return [
    h(
      "p.line.usage",
      { role: "status" },
      h("span", h("strong", number(used)), ` of ${count(budget, "token")}`),
      h("span.muted.end", `${number(budget - used)} free`),
    ),
    h("div.bar", { role: "group", "aria-label": "The budget, by layer" }, segments),
    h("div.card.rows", rows),
  ];
}

function describe({ context_tiers: tiers, explanation }, name) {
  const here = (decisions) => decisions.filter((each) => each.layer === name);
  const included = here(explanation.included).length;
  const leftOut = here(explanation.left_out);
  const passedOver = leftOut.filter((each) => each.ids.length).length;
  // Those that a summary or the work log stands for are in that layer's own line.
  const older = leftOut.filter(
    (each) => !each.ids.length && each.details.first_sequence && each.reason !== "summarised",
  );
  return joined(
    span(tiers[name]) ?? (included ? count(included, "item") : "empty"),
    tiers[name].method !== words(name) && tiers[name].method,
    passedOver && `${passedOver}${passedOver < LEFT_OUT_LISTED ? "" : " or more"} left out`,
    ...older.map((each) => `${span(each.details)} ${each.reason}`),
  );
}

function layerBody(context, name, conversation) {
  const { included, left_out: leftOut, message_layers: layers } = context.explanation;
  const messages = context.context_messages;
  const here = (decisions) => decisions.filter((each) => each.layer === name);
  const used = included.flatMap((each) => each.ids);
  const draw = (decisions, tone) =>
    h("ul.items", here(decisions).map(
      (each) => item(each, messages, tone, source(each, conversation, used)),
    ));
  const own = messages.filter((_, position) => layers[position] === name);
  const raw = () => h("pre", JSON.stringify(own, null, 2));
  return [
    !here(included).length && h("p.muted", "Nothing entered this layer."),
    draw(included, "good"),
    here(leftOut).length > 0 &&
      disclosure("details.aside", `left ${name}`, "What was left out", () => draw(leftOut, "warn")),
    own.length > 0 && disclosure("details.aside", `raw ${name}`, "As the model gets it", raw),
  ];
}

/** The address of a document, at one passage, with those among the `used` ids marked. */
export function passageAddress(id, at, used) {
  const own = used.filter((each) => each.startsWith(`${id}#`)).map((each) => each.split("#")[1]);
  return address("documents", { id, at: String(at), used: own.join(" ") });
}

function source({ ids, details }, conversation, used) {
  if (details.document_id) {
    return h("a.end", { href: passageAddress(...ids[0].split("#"), used) }, "in its document");
  }
  const at = details.sequence_number ?? details.first_sequence;
  const id = details.conversation_id ?? conversation;
  const label = id === conversation ? "source" : "other conversation";
  return at && h("a.end", toMessage({ id, at }), label);
}

function item({ tokens, reason, details, text, positions }, messages, tone, link) {
  const signals = Object.entries(details.signals ?? {}).filter(([, value]) => value);
  const why = joined(
    details.standing && "a standing request",
    details.condensed && "cut to its best lines",
    typeof details.score === "number" && `score ${details.score.toFixed(2)}`,
    signals.map(([name, value]) => `${words(name)} ${Number(value).toFixed(2)}`).join(", "),
    details.hops && `${count(details.hops, "hop")} away in the graph`,
    tokens && count(tokens, "token"),
  );
  return h(
    "li",
    positions.length > 0 && drawSent(positions.map((position) => messages[position])),
    !positions.length && (text ? longText(text) : h("div.muted", span(details))),
    h("small.line", badge(reason, tone), why, link),
  );
}
