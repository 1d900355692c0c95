// `make test` runs this against the packed package and a real broker.
import assert from "node:assert/strict";
import { test } from "node:test";

import * as cb from "context-broker-client";

const url = process.env.BROKER_URL;
const client = new cb.Client({ url });
const contents = (messages) => messages.map((each) => each.content);

/** A client whose every request gets this answer, and the requests that it made. */
function answered(answer, options) {
  const requests = [];
  const fetch = async (...request) => answer(requests.push(request), ...request);
  return [new cb.Client({ url, fetch, ...options }), requests];
}

test("a conversation is its user's own, and stays erased", async () => {
  const anas = client.conversation("main", { user: "ana" });
  await anas.add("yes", "yes", { role: "assistant", content: "Noted." });
  await client.conversation("main", { user: "ben" }).add("Ben's own.");
  const again = client.forUser("ana").conversation("main");
  assert.deepEqual(contents((await again.window(500)).context_messages), ["yes", "yes", "Noted."]);
  const stolen = client.conversation(await anas.open(), { user: "ben" });
  await assert.rejects(stolen.add("Mine now."), cb.NotFound);

  assert.equal((await again.delete()).messages, 3);
  await assert.rejects(anas.add("After the erasure."), cb.NotFound);
  assert.equal((await again.add("Afresh."))[0].sequence_number, 1);
});

test("a user who is missing does not become every user", () => {
  for (const user of ["", " ", null, undefined, "a\nb"]) {
    assert.throws(() => client.forUser(user), cb.InvalidInput);
    assert.throws(() => client.conversation("main", { user }), cb.InvalidInput);
  }
});

test("each kind of list is paged to its end", async () => {
  const all = (...given) => Array.fromAsync(client.paginate(...given));
  const chat = client.conversation();
  const texts = ["one", "two", "three", "four", "many words ".repeat(10_000)];
  const stored = await chat.add(...texts);
  for (const n of [1111, 2222, 3333]) {
    await client.knowledge_add({ user_id: "cy", content: `Cy owns boat number ${n}.` });
  }
  const conversation_id = await chat.open();
  assert.deepEqual(contents(await all("conv_get_history", { conversation_id, limit: 2 })), texts);
  const parts = await all("conv_get_history", {
    conversation_id,
    message_id: stored[4].id,
    offset: 0,
  });
  assert.ok(parts.length > 1 && contents(parts).join("") === texts[4]);
  assert.equal((await all("knowledge_list", { user_id: "cy", limit: 2 })).length, 3);
  assert.equal((await all("audit_search", { tool: "knowledge_add", limit: 2 })).length, 3);
  assert.ok((await all("events_list", { limit: 1 })).length > 1);
  await assert.rejects(all("jobs_status"), cb.InvalidInput);
});

test("each failure has its place in one tree", async () => {
  const error = await client.knowledge_add({}).catch((thrown) => thrown);
  assert.ok(error instanceof cb.InvalidInput && error instanceof cb.BrokerError);
  assert.ok(error.status === 400 && error.type && error.correlationId);
  await assert.rejects(client.conv_search({ date_from: new Date("never") }), cb.InvalidInput);
  await assert.rejects(new cb.Client({ url, key: "wrong" }).conv_search(), cb.Unauthenticated);
  const { key } = await client.key_create({ role: "reader" });
  await assert.rejects(new cb.Client({ url, key }).conversation().add("Hi."), cb.Forbidden);
  await assert.rejects(answered(() => new Response("<html>"))[0].conv_search(), cb.BadReply);
  assert.throws(() => new cb.Client({ url: undefined }), cb.InvalidInput);
});

test("a write whose answer is lost is repeated only if that is safe", async () => {
  const [lossy, requests] = answered(async (count, ...request) => {
    const reply = await fetch(...request);
    if (count % 2) throw new TypeError("fetch failed");
    return reply;
  });
  const chat = lossy.conversation();
  await chat.add("Once.");
  const { messages } = await client.conv_get_history({ conversation_id: await chat.open() });
  assert.deepEqual(contents(messages), ["Once."]);
  await assert.rejects(lossy.key_create({ role: "reader" }), cb.Unreachable);
  assert.equal(requests.length, 5);
});

test("waiting ends with the retries, a long Retry-After, a timeout or a signal", async () => {
  const busy = (wait) => () => new Response("", { status: 429, headers: { "retry-after": wait } });
  for (const [wait, tries] of [
    ["0", 3],
    ["600", 1],
  ]) {
    const [limited, requests] = answered(busy(wait));
    await assert.rejects(limited.conv_search(), { name: "RateLimited", retryAfter: +wait });
    assert.equal(requests.length, tries);
  }
  const signal = AbortSignal.timeout(20);
  await assert.rejects(answered(busy("100"))[0].conv_search({}, { signal }), {
    name: "TimeoutError",
  });
  const late = (_, address, request) =>
    new Promise((resolve) => setTimeout(resolve, 50)).then(() => fetch(address, request));
  await assert.rejects(
    answered(late, { timeoutMs: 1, retries: 0 })[0].conv_search(),
    cb.Unreachable,
  );
});
