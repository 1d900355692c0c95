// The audit trail: who called which tool, and how it went.

import { call, me } from "./api.js";
import { fill, h, joined, number, remember, words } from "./dom.js";
import {
  badge, button, choice, empty, field, filters, load, loading, paged, row, search, table,
} from "./widgets.js";

const OUTCOMES = [["", "Any"], ["true", "Succeeded"], ["false", "Failed"], ["denied", "Denied"]];
const HEADINGS = ["When", "Tool", "Key", "Caller", "Outcome", "Time", "Correlation id"];

export function mount(root) {
  return (state) => {
    const result = loading(() => trail(state));
    function apply(values) {
      remember(values);
      load(result, () => trail(values));
    }
    const form = filters(
      apply,
      field("Tool", search("tool", state.tool, "Its whole name")),
      field("User", search("user", state.user, me.user_id ?? "Everyone")),
      field("Correlation id", search("request", state.request)),
      field("Outcome", choice("success", OUTCOMES, state.success)),
    );
    const refresh = button("Refresh", () => form.requestSubmit(), "button.end");
    fill(root, h("div.line", h("h1", "Audit trail"), refresh), form, result);
  };
}

async function trail({ tool, user, request, success }) {
  const body = h("tbody");
  const asked = { tool, user_id: me.user_id ?? user, correlation_id: request };
  if (success === "denied") asked.denied = true;
  else if (success) asked.success = success === "true";
  const fetchPage = (seen) => call("audit_search", { ...asked, before_id: seen.at(-1)?.id });
  const found = await paged(body, "records", JSON.stringify(asked), fetchPage, entry);
  return [
    found.notices,
    found.isEmpty
      ? empty("No calls match", "Clear a filter. A name must be given whole.")
      : [table("Tool calls", HEADINGS, body), found.more],
  ];
}

const entry = (record) =>
  row(
    new Date(record.ts).toLocaleString([], { dateStyle: "medium", timeStyle: "medium" }),
    h("code", record.server === "context-broker" ? "" : `${record.server}/`, record.tool),
    record.key_id
      ? [h("bdi", record.key_name), " ", h("code.muted", `${record.key_prefix ?? record.key_id}…`)]
      : h("span.muted", "none"),
    joined(record.tenant, record.agent_role, record.agent, record.user_id),
    record.success ? badge("ok", "good") : badge(words(record.error ?? "failed"), "bad"),
    `${number(record.duration_ms)} ms`,
    h("code.muted", record.correlation_id),
  );
