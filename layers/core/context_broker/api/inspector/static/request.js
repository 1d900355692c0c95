// One turn through the proxy: what it cost, the memory that was added, and what the provider got.

import { call, conversationOf, may } from "./api.js";
import {
  address, count, day, dollars, fill, h, joined, moment, number, toMessage, words,
} from "./dom.js";
import { drawSent, textOf } from "./exchanges.js";
import { passageAddress } from "./layers.js";
import { longText } from "./text.js";
import {
  ask, badge, button, disclosure, empty, failure, figures, following, loading, notices, titleOf,
} from "./widgets.js";

const PROTOCOLS = { chat: "Chat Completions", responses: "Responses", messages: "Messages" };
const SAME = "Its checksum agrees: this is what was sent.";
const CHANGED = "Not quite what was sent. Something in it has been erased or forgotten since, " +
  "or the client had cut its history.";
const NO_RECORD = "No request is on record for that message, so this is the last turn.";

export function requestPane(state) {
  // The broker drops all of a turn's memory with any one line. The rest may need forgetting too.
  const kept = new Map();
  return following(loading(() => draw(state, kept)), "conversations", "knowledge");
}

/** Null if it has gone. */
async function messageOf(id, which) {
  if (!which || !may("conv_get_history")) return null;
  const asked = { conversation_id: id, message_id: which };
  const found = await call("conv_get_history", asked).catch((error) => {
    if (error.status !== 404 && error.status !== 400) throw error;
  });
  return found?.messages[0];
}

async function draw({ id, turn, at, message }, kept) {
  const find = async (which) =>
    (await call("chat_last_request", { conversation_id: id, ...which })).request;
  const named = !turn && (await messageOf(id, message ?? Number(at)));
  const which = /^[1-9]\d{0,8}$/.test(turn) ? { turn: +turn } : named && { message_id: named.id };
  const chosen = which && (await find(which));
  const request = chosen || (await find());
  if (!request) {
    return empty("No proxied turn",
      "After a turn through the proxy, this shows what the provider got.");
  }
  const [question, reply, costs, memory] = await Promise.all([
    messageOf(id, request.question_id),
    messageOf(id, request.message_id),
    cost(request),
    kept.get(request.sent_at) ?? drawMemory(request, (drawn) => kept.set(request.sent_at, drawn)),
  ]);
  return [
    !chosen && (turn || at || message) && notices([NO_RECORD]),
    stepper(request),
    h("ol.transcript", [question, reply].map((each) => each && said(each))),
    !request.message_id && notices(["No reply was stored. The provider may have refused it."]),
    costs,
    memory,
    sent(request),
  ];
}

function stepper({ turn, turns, sent_at: time }) {
  const to = (place) => toMessage({ tab: "request", turn: place });
  const step = (label, place) => place >= 1 && place <= turns
    ? h("a", { ...to(place), "data-focus": label }, label)
    : h("span.muted", label);
  const input = h("input", { type: "number", min: 1, max: turns, value: turn, required: true });
  input.addEventListener("change", () => {
    if (input.reportValidity()) location.assign(to(input.value).href);
  });
  return h("div.line.turns", step("← Earlier", turn - 1),
    h("label", "Turn", input, `of ${number(turns)}`), step("Later →", turn + 1),
    h("small.end", moment(time)));
}

const said = (message) =>
  h("li.card", { "data-role": message.role },
    h("div.line", h("strong", message.sender),
      h("a.end", toMessage({ message: message.id }), `#${message.sequence_number}`)),
    longText(textOf(message) || joined(...(message.tool_calls ?? []).map(
      (each) => `→ ${(each.function ?? each.custom)?.name ?? each.type}`,
    ))));

async function cost({ conversation_id, message_id, correlation_id }) {
  if (!may("usage_get") || !(message_id || correlation_id)) return null;
  const which = message_id ? { message_id } : { correlation_id, conversation_id };
  const { rows } = await call("usage_get", { ...which, group_by: ["purpose"] });
  const chat = rows.find((each) => each.purpose === "chat");
  if (!chat) return h("p.muted.hint", "No usage is on record for this turn.");
  const spent = rows.reduce((sum, each) => sum + each.known_cost, 0);
  return figures([
    chat.cost === null
      ? ["No price", "Give this model one in usage.prices"]
      : [dollars(spent), joined("cost", chat.requests > 1 && count(chat.requests, "call"),
        chat.estimated_requests && "estimated")],
    [number(chat.input_tokens), `tokens in, ${number(chat.cached_input_tokens)} cached`],
    [number(chat.memory_tokens), "tokens of memory added"],
    [number(chat.output_tokens), "tokens out"],
  ]);
}

/** `keep` is given the section once a line of it has been forgotten. */
async function drawMemory({ memory: lines, is_same: isSame, conversation_id: open }, keep) {
  const ids = may("conv_search") ? new Set(lines.map((line) => line.conversation_id)) : [];
  const records = await Promise.all([...ids].filter(Boolean).map(conversationOf));
  const used = lines.map((line) => `${line.id}#${line.passage}`);
  const list = (title, own) => own.length > 0 && [
    h("p.muted.hint", title),
    h("ul.card.rows.memory", own.map((line) => {
      const record = records.find((each) => each?.id === line.conversation_id);
      const where = line.conversation_id === open ? "this conversation" : record && titleOf(record);
      return memoryLine(line, origin(line, where, used), () => keep(section));
    })),
  ];
  const section = h("section.part", h("h2", "Memory that was added"),
    !lines.length && h("p.muted", isSame ? "None." : "None that is still on record."),
    list("Sent with the user's newest words:", lines.filter((line) => line.is_new)),
    list("Further back in the chat, and sent again:", lines.filter((line) => !line.is_new)),
    lines.some((line) => may(line.forget_tool)) &&
      h("p.muted.hint", "Forget keeps a line out of every later request. It cannot be undone."));
  return section;
}

function origin(line, where, used) {
  const { kind, name, id, conversation_id: conversation, message_id: message } = line;
  if (kind === "document") return h("a", { href: passageAddress(id, line.passage, used) }, name);
  if (message) {
    return h("a", toMessage({ id: conversation, message }),
      joined(name, where ?? "its conversation", day(line.said_at)));
  }
  if (kind === "fact") return "added directly";
  return h("a", { href: address("lessons", { kind }) }, name);
}

function memoryLine(line, source, whenForgotten) {
  const { kind, space, forget_tool: tool } = line;
  const problem = h("div");
  async function forget() {
    await call(tool, line.forget_arguments);
    whenForgotten();
    element.classList.add("forgotten");
    control.replaceWith(badge("forgotten", "good"));
    fill(problem);
  }
  // More would go than this line of this user's.
  const asksFirst = space || !["fact", "message"].includes(kind);
  const warning =
    `The whole ${words(kind)} is erased, for everyone who has it. This cannot be undone.`;
  const control = asksFirst
    ? button("Forget…", () => ask(`Delete this ${words(kind)}?`,
      [h("blockquote.text", line.name ?? line.text), h("p.muted", warning)], "Delete", forget))
    : button("Forget", () => forget().catch((error) => fill(problem, failure(error))));
  control.ariaLabel = `Forget: ${line.text}`;
  const element = h("li", longText(line.text),
    h("small.line", badge(words(kind)), space && badge(`space ${space}`), source),
    may(tool) && control, problem);
  return element;
}

function sent(request) {
  const { body, is_same: isSame, system_prompt: prompt } = request;
  const tools = (body.tools ?? []).map((each) => (each.function ?? each).name ?? each.type);
  const key = `request ${request.conversation_id}`;
  return h(
    "section.part",
    h("h2", "What the provider was sent"),
    h("p.muted", joined(body.model, PROTOCOLS[request.protocol], request.build_type,
      tools.length > 0 && `tools: ${tools.join(", ")}`)),
    h(isSame ? "p.notice.good" : "p.notice", { role: "status" }, isSame ? SAME : CHANGED),
    disclosure("details.aside", key, "As JSON, without the client's options", () =>
      h("pre", JSON.stringify(body, null, 2))),
    h("ul.items", drawSent([prompt && { role: "system", content: prompt }, ...request.messages]
      .filter(Boolean)).map((each) => h("li", each))),
  );
}
