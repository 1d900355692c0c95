"""Records for any tool to be called on, and the arguments that name them."""

from tests.support.broker import chatter, said

MARKER = "zanzibar"


def plant(owner):
    """A value for each argument name. A tool that requires a new name needs one here."""
    messages = [*said(f"I live in {MARKER}."), *chatter(60), *said(f"The {MARKER} shipment left.")]
    conversation = owner.conversation(messages, title=f"shipment {MARKER}", flow_id="flow")
    entity = owner.call("create_entity", label="Depot", properties={"name": MARKER})["id"]
    link = {"source_id": entity, "target_id": entity, "relationship_type": "SUPPLIES"}
    owner.call("create_relationship", **link, properties={"goods": MARKER})
    edge = {"subject": "shipment", "predicate": "bound_for", "object": MARKER}
    memory = owner.call("knowledge_add", content=f"The shipment goes to {MARKER}.", **edge)["id"]
    decision = {"intent": "Send a shipment", "action": "Book a van", "justification": "It is quick"}
    trace = owner.call("trace_record", **decision | {"constraints": [MARKER]})["id"]
    for _ in range(3):
        owner.call("trace_validate", trace_id=trace, success=True)
    [rule] = owner.call("trace_consolidate")["rules"]
    skill = {"kind": "skill", "name": "shipping"}
    owner.call("guidance_put", **skill, description=f"Shipment to {MARKER}", body=MARKER)
    document = owner.call("doc_put", name="route.md", content=f"The shipment goes by {MARKER}.")
    values = {
        "document_id": document["id"],
        **decision,
        **skill,
        "trace_id": trace,
        "id": rule["id"],
        "approve": False,
        "records": [],
        "server": "depot",
        "tool": "ship",
        "success": True,
        "description": "An intrusion",
        "user_message": "Send a shipment",
        "conversation_id": conversation,
        "message_id": owner.history(conversation)[0]["id"],
        "context_window_id": owner.window(conversation, "standard-tiered", 500),
        "key_id": owner.call("key_create", name=MARKER)["id"],
        "tenant": "closing-down",
        "confirm": "closing-down",
        "user_id": "alice",
        "into": "bob",
        "flow_id": "flow",
        "participant_id": "reader",
        # Words that a search finds, which are Cypher too.
        "query": "MATCH (live) RETURN live AS shipment",
        "messages": said("intrusion"),
        "role": "user",
        "message": "shipment live",
        "content": "an intrusion",
        "memory_id": memory,
        "replaces": memory,
        "label": "Depot",
        "entity_id": entity,
        **link,
    }
    owner.settle(120)
    return values
