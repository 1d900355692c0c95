// The request that the provider got for a conversation's last turn through the proxy.

import { call } from "./api.js";
import { count, h, joined, moment } from "./dom.js";
import { drawSent } from "./exchanges.js";
import { disclosure, empty, following, loading } from "./widgets.js";

const PROTOCOLS = { chat: "Chat Completions", responses: "Responses", messages: "Messages" };
const SAME = "Its checksum agrees: this is what was sent.";
const CHANGED = "Not quite what was sent. Something in it has been erased since, " +
  "or the client had cut its history.";

export const requestPane = ({ id, turn }) =>
  following(loading(() => draw(id, turn)), "conversations");

async function draw(id, turn) {
  const asked = { conversation_id: id, correlation_id: turn };
  const { request } = await call("chat_last_request", asked);
  if (!request) {
    return empty("No proxied turn",
      "After a turn through the proxy, this shows what the provider got.");
  }
  const { body, protocol, build_type: buildType, tokens, is_same: isSame } = request;
  return [
    h("p", h("strong", body.model), " · ",
      joined(PROTOCOLS[protocol], buildType, count(tokens, "token"), moment(request.sent_at))),
    h(isSame ? "p.notice.good" : "p.notice", { role: "status" }, isSame ? SAME : CHANGED),
    h("p.muted.hint", "The client's options went to the provider unchanged, and are not stored."),
    disclosure("details.aside", `request ${id}`, "As JSON", () =>
      h("pre", JSON.stringify(body, null, 2))),
    h("ul.items", drawSent(request.messages).map((each) => h("li", each))),
  ];
}
