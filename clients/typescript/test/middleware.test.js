// `make test` runs this against the packed package, the real AI SDK and a real broker.
import assert from "node:assert/strict";
import { test } from "node:test";

import * as ai from "ai";
import { MockLanguageModelV4 } from "ai/test";
import { Client, Unauthenticated, Unreachable } from "context-broker-client";
import { brokerMiddleware } from "context-broker-client/ai-sdk";

const url = process.env.BROKER_URL;
const client = new Client({ url });
const text = (words) => ({ type: "text", text: words });
const call = (toolCallId) => ({ type: "tool-call", toolCallId, toolName: "look", input: "{}" });
const look = (result) => ({
  look: ai.tool({ inputSchema: ai.jsonSchema({ type: "object" }), execute: () => result }),
});

/** A model that gives each reply in turn, and then "OK". A stream stalls at a `null`. */
function scripted(...replies) {
  const prompts = [];
  const next = ({ prompt }) => {
    prompts.push(prompt);
    const content = replies.shift() ?? [text("OK")];
    if (content instanceof Error) throw content;
    const unified = content.some((part) => part?.type === "tool-call") ? "tool-calls" : "stop";
    return { content, finishReason: { unified }, usage: { inputTokens: {}, outputTokens: {} } };
  };
  const streamed = ({ content, ...ending }) => ({
    start(stream) {
      for (const part of content) {
        if (!part) return;
        const { type, text: delta, providerMetadata } = part;
        if (delta === undefined) stream.enqueue(part);
        else
          for (const each of [
            { type: `${type}-start` },
            { type: `${type}-delta`, delta },
            { type: `${type}-end`, providerMetadata },
          ])
            stream.enqueue({ id: "0", ...each });
      }
      stream.enqueue({ type: "finish", ...ending });
      stream.close();
    },
  });
  const model = new MockLanguageModelV4({
    doGenerate: async (given) => ({ ...next(given), warnings: [] }),
    doStream: async (given) => ({ stream: new ReadableStream(streamed(next(given))) }),
  });
  const on = (chat, options) =>
    ai.wrapLanguageModel({ model, middleware: brokerMiddleware(chat, options) });
  return { prompts, on };
}

async function history(chat) {
  return (await client.conv_get_history({ conversation_id: await chat.open() })).messages;
}

async function said(chat) {
  return (await history(chat)).map((each) => each.content || each.tool_calls[0].id);
}

for (const run of [ai.generateText, ai.streamText]) {
  test(`${run.name} stores a tool loop once, and gets its reasoning back`, async () => {
    const providerMetadata = { google: { thoughtSignature: "signed" } };
    const thought = { type: "reasoning", text: "Hm.", providerMetadata };
    const { prompts, on } = scripted([thought, call("a"), call("b")], [call("a")], [text("Sun.")]);
    const chat = client.conversation();
    const loop = {
      tools: look({ sky: 1 }),
      stopWhen: ai.isStepCount(5),
      instructions: "Be brief.",
    };
    assert.equal(await (await run({ model: on(chat), prompt: "Weather?", ...loop })).text, "Sun.");
    const sky = '{"sky":1}';
    assert.deepEqual(await said(chat), ["Weather?", "a", sky, sky, "a", sky, "Sun."]);

    await (
      await run({ model: on(chat), prompt: "Thanks.", ...loop })
    ).text;
    const [system, , reply, results, ...rest] = prompts.at(-1);
    assert.equal(system.content, "Be brief.");
    assert.deepEqual(reply.content[0].providerOptions, providerMetadata);
    assert.deepEqual(results.content[1].output, { type: "json", value: { sky: 1 } });
    assert.deepEqual(
      rest.map((each) => each.role),
      ["assistant", "tool", "assistant", "user"],
    );
  });
}

test("a repeated message is stored again, and a resent history or a retry is not", async () => {
  const busy = { message: "Busy", isRetryable: true, responseHeaders: { "retry-after-ms": "1" } };
  const { on } = scripted(new ai.APICallError(busy));
  const [alone, resent] = [client.conversation(), client.conversation()];
  const messages = [];
  for (const prompt of ["yes", "yes", "yes"]) {
    await ai.generateText({ model: on(alone), prompt });
    messages.push({ role: "user", content: prompt });
    messages.push(...(await ai.generateText({ model: on(resent), messages })).responseMessages);
  }
  assert.deepEqual(await said(alone), ["yes", "OK", "yes", "OK", "yes", "OK"]);
  assert.deepEqual(await said(resent), await said(alone));
});

test("a long history and a long result are stored whole, and the model gets less", async () => {
  const chat = client.conversation();
  const { prompts, on } = scripted([call("a")]);
  const messages = Array.from({ length: 251 }, (_, n) => ({
    role: n % 2 ? "assistant" : "user",
    content: `Note ${n}: the shipment to depot ${n * 7} left on time, over clear roads.`,
  }));
  const loop = { tools: look("many words ".repeat(5_000)), stopWhen: ai.isStepCount(2) };
  await ai.generateText({ model: on(chat, { maxTokens: 1_500 }), messages, ...loop });
  assert.equal((await chat.add("Next."))[0].sequence_number, 255);
  assert.ok(JSON.stringify(prompts[1]).length < 15_000);
  assert.equal(prompts[1].at(-1).content[0].toolName, "look");
});

test("a file comes back, and so does what is known from elsewhere", async () => {
  const chat = client.conversation("pets", { user: "eve" });
  await chat.client.knowledge_add({ content: "Eve's cat is called Miso." });
  const { prompts, on } = scripted();
  const file = { type: "file", mediaType: "image/png", data: new Uint8Array([1, 2, 255]) };
  await ai.generateText({ model: on(chat), messages: [{ role: "user", content: [file] }] });
  await ai.generateText({ model: on(chat), prompt: "What is my cat called?" });
  assert.match(JSON.stringify(prompts[1]), /"data":"AQL\/"/);
  assert.match(JSON.stringify(prompts[1]), /Miso/);
  assert.ok(prompts[1].slice(1).every((each) => each.role !== "system"));
});

test("an aborted stream keeps its question and its text so far", async () => {
  const chat = client.conversation();
  const model = scripted([text("Once upon"), null]).on(chat);
  const stop = new AbortController();
  const story = ai.streamText({ model, prompt: "A story?", abortSignal: stop.signal });
  for await (const _ of story.textStream) stop.abort();
  const messages = [
    { role: "user", content: "A story?" },
    { role: "assistant", content: "Once" },
    { role: "user", content: "Shorter." },
  ];
  await ai.generateText({ model, messages });
  assert.deepEqual(await said(chat), ["A story?", "Once upon", "Shorter.", "OK"]);
  assert.deepEqual(
    (await history(chat)).map((e) => e.interrupted),
    [false, true, false, false],
  );
});

test("an outage throws, or is gone through and caught up with", async (t) => {
  const warn = t.mock.method(console, "warn", () => {});
  let isDown = true;
  const flaky = (...request) => (isDown ? Promise.reject(new TypeError()) : fetch(...request));
  const chat = new Client({ url, fetch: flaky, retries: 0 }).conversation();
  const { prompts, on } = scripted([call("a")]);
  await assert.rejects(ai.generateText({ model: on(chat), prompt: "Lost." }), Unreachable);
  assert.equal(prompts.length, 0);

  const model = on(chat, { whenDown: "continue" });
  const loop = { tools: look("Seen."), stopWhen: ai.isStepCount(2) };
  assert.equal(await ai.streamText({ model, prompt: "First.", ...loop }).text, "OK");
  assert.ok(warn.mock.callCount());
  isDown = false;
  await ai.generateText({ model, prompt: "Second." });
  assert.deepEqual(await said(chat), ["First.", "a", "Seen.", "OK", "Second.", "OK"]);

  const refused = on(new Client({ url, key: "wrong" }).conversation(), { whenDown: "continue" });
  await assert.rejects(ai.generateText({ model: refused, prompt: "Hi." }), Unauthenticated);
});

test("Claude's thinking is left out once what came before it has changed", async () => {
  const providerMetadata = { anthropic: { signature: "signed" } };
  const { prompts, on } = scripted([
    { type: "reasoning", text: "Hm.", providerMetadata },
    text("Hi."),
  ]);
  const chat = client.conversation("thinking", { user: "flo" });
  await chat.client.knowledge_add({ content: "Flo's dog is called Rex." });
  await ai.generateText({ model: on(chat), prompt: "What is my dog called?" });
  await chat.client.knowledge_add({ content: "Flo's boat is called Gull." });
  await ai.generateText({ model: on(chat), prompt: "What is my boat called?" });
  const reply = prompts[1].find((each) => each.role === "assistant");
  assert.deepEqual(reply.content, [text("Hi.")]);
});

test("a run that stopped on a tool call leaves no call unanswered in the next", async () => {
  const { prompts, on } = scripted([call("a")], [call("b")]);
  const [chat, tools] = [client.conversation(), look("Seen.")];
  await ai.generateText({ model: on(chat), prompt: "One.", tools });
  const { responseMessages } = await ai.generateText({ model: on(chat), prompt: "Two.", tools });
  const messages = [...responseMessages, { role: "user", content: "Three." }];
  await ai.generateText({ model: on(chat), messages });
  assert.deepEqual(await said(chat), ["One.", "a", "Two.", "b", "Seen.", "Three.", "OK"]);
  const parts = prompts[2].flatMap((each) => each.content);
  const ids = (type) => parts.filter((part) => part.type === type).map((part) => part.toolCallId);
  assert.deepEqual(ids("tool-call"), ids("tool-result"));
});
