"""One of every kind of record, with the awkward cases, for tests that move or reopen a store."""

from tests.support.broker import call, chatter, said

IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}


def furnish(owner, settle):
    conversation = owner.conversation(
        title="Moving house", user_id="ana", flow_id="home", metadata={"rooms": [1, 2]}
    )
    stored = owner.store(
        conversation,
        [
            *said("Be brief.", role="system"),
            *said("I live in Oslo. I love tea.", sender="Ana", created_at="2020-01-01"),
            *said("Forget this.", "Again.", "Again."),
            *said([{"type": "text", "text": "東京の地図"}, IMAGE], idempotency_key="k"),
            {"role": "assistant", "tool_calls": [call("1")]},
            *said("Found.", role="tool", tool_call_id="1"),
            *said("I am vegan.", created_at="2021-05-01T01:00+09:00", metadata={"via": "sms"}),
            *said("Please forget that.", "Always answer in French."),
            *chatter(40),
        ],
    )
    owner.window(conversation, "standard-tiered", 600)
    owner.conversation(said("I live in Bern."), user_id="ben")
    thought = {"type": "thinking", "thinking": "Count them.", "signature": "c2ln"}
    whole = [
        {"role": "user", "content": "How many boxes?"},
        {"role": "assistant", "content": [thought, {"type": "text", "text": "Twelve."}]},
    ]
    boxes = owner.conversation(user_id="ben")
    owner.call("conv_store_messages", conversation_id=boxes, messages=whole, protocol="messages")
    owner.call("conv_update", conversation_id=boxes, pin=[owner.history(boxes)[0]["id"]])
    for first in ("First try.", "Second try."):
        chat = {"model": "context-broker", "messages": said(first), "user": "ana"}
        owner.http.post("/v1/chat/completions", json=chat, headers={"X-OpenWebUI-Chat-Id": "c"})
    settle()
    owner.call("conv_delete", conversation_id=conversation, message_ids=[stored[2]["id"]])
    owner.call("knowledge_delete", memory_id=owner.memories(user_id="ana", contains="tea")[0]["id"])

    def add(content, **fields):
        return owner.call("knowledge_add", content=content, user_id="ana", **fields)["id"]

    add("I live in Oslo.", valid_from="2023-01-01")
    add("I live in Rome.", valid_from="2021-01-01")
    add("Had a cat.", invalid_at="2010", pinned=True, metadata={"pet": True})
    add("The key is under the pot.", replaces=add("The key is under the mat.", topic="keys"))
    [rome] = owner.call("find_entities", properties={"name": "Rome"})["entities"]
    flat = owner.call("create_entity", label="Flat", properties={"rooms": 3}, user_id="ana")
    owner.call(
        "create_relationship", source_id=flat["id"], target_id=rome["id"], relationship_type="IN"
    )
    for action in ("Book a van", "Book a van", "Label each box"):
        decision = {"intent": "Move house", "action": action, "justification": "It saves time"}
        trace = owner.call("trace_record", **decision, concepts=["moving"], tool_calls=["phone"])
        for _ in range(3):
            owner.call("trace_validate", trace_id=trace["id"], success=True)
    owner.call("trace_consolidate")
    owner.call(
        "guidance_put", kind="skill", name="packing", description="Pack", body="1.", globs=["*.md"]
    )
    owner.call("space_put", name="movers", members=["ben"], writers=["group:crew"])
    owner.call("knowledge_add", space="movers", content="The depot opens at six.")
    owner.call("doc_put", space="movers", name="rates.md", content="# Vans\nTen a day.")
    owner.call("doc_put", user_id="ana", name="lease.txt", content="No pets.", metadata={"v": 2})
    settle()


def inventory(owner):
    """What a user can see of it."""
    conversations = owner.call("conv_search", limit=100)["conversations"]
    skills = owner.call("list_skills")["skills"]
    documents = owner.call("doc_search", user_id="ana")["documents"]
    documents += owner.call("doc_search", user_id="ben")["documents"]
    return {
        "conversations": conversations,
        "messages": [owner.history(each["id"]) for each in conversations],
        "windows": owner.call("conv_search_context_windows", limit=100)["context_windows"],
        "facts": sorted(owner.memories(user_id="ana", include_expired=True), key=lambda m: m["id"]),
        "entities": owner.call("find_entities", limit=100)["entities"],
        "schema": owner.call("inspect_schema"),
        "traces": owner.call("trace_search")["traces"],
        "skills": [owner.call("load_skill", name=each["name"]) for each in skills],
        "spaces": owner.call("space_list")["spaces"],
        "documents": [owner.call("doc_get", document_id=each["id"]) for each in documents],
        "found": owner.search("東京"),
        "route": owner.call("route_task", user_message="move house")["applicable_rules"],
    }
