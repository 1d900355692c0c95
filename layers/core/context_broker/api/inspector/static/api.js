// Calling the broker with the key that this tab holds, and knowing what that key may do.

export const BASE = new URL("..", import.meta.url);
const KEY_ITEM = `context-broker-key ${BASE.pathname}`;
const NO_ANSWER = "The broker did not answer. Check that it is running.";

/** A browser never fetches a module again once that has failed, so only a reload can mend it. */
export const imported = (name) =>
  import(`./${name}.js`).catch((cause) => {
    throw Object.assign(new Error(NO_ANSWER, { cause }), { needsReload: true });
  });

export const heldKey = () => sessionStorage.getItem(KEY_ITEM);

/** Reloads the page, so that nothing read with the last key stays on it. */
export function useKey(key) {
  if (key) sessionStorage.setItem(KEY_ITEM, key);
  else sessionStorage.removeItem(KEY_ITEM);
  location.reload();
}

/** A failure carries the broker's words and its `status`. */
async function send(path, request = {}) {
  const headers = { "Content-Type": "application/json" };
  if (heldKey()) headers.Authorization = `Bearer ${heldKey()}`;
  const reply = await fetch(new URL(path, BASE), { ...request, headers }).catch(() => {
    throw new Error(NO_ANSWER);
  });
  const result = await reply.json().catch(() => null);
  if (reply.ok && result) return result;
  if (reply.status === 401) dispatchEvent(new Event("key-needed"));
  const message = result?.error?.message ?? `The broker answered with status ${reply.status}.`;
  throw Object.assign(new Error(message), { status: reply.status });
}

/** The latest answer of `GET /v1/whoami`. */
export const me = {};
export const identify = async () => Object.assign(me, await send("v1/whoami"));
export const may = (tool) => me.tools.includes(tool);

/** Empty arguments are left out. What the key may not do is not tried, so no denial is recorded. */
export async function call(tool, fields = {}) {
  if (!may(tool)) {
    const message = `The role '${me.role}' may not call ${tool}, which this view needs.`;
    throw Object.assign(new Error(message), { status: 403 });
  }
  const given = Object.entries(fields).filter(([, value]) => (value ?? "") !== "");
  const body = JSON.stringify(Object.fromEntries(given));
  return send(`v1/tools/${tool}`, { method: "POST", body });
}

export const conversationOf = async (id) =>
  (await call("conv_search", { conversation_id: id })).conversations[0];

/** Suggestions, the latest to talk first. */
export async function knownUsers() {
  if (me.user_id) return [me.user_id];
  let records = [];
  if (may("overview_get")) records = (await call("overview_get")).users;
  else if (may("conv_search")) records = (await call("conv_search", { limit: 100 })).conversations;
  return [...new Set(records.map((record) => record.user_id).filter(Boolean))];
}
