import json

from tests.support.broker import BY_RULES, call, said
from tests.support.provider import completion

TASK, ACTION = "Handle a refund request", "Pay it without a receipt"


def waiting(admin):
    return admin.call("list_skills", waiting=True)["skills"]


def test_a_users_rule_is_shared_only_while_an_admin_approves_it(broker, agent):
    admin, alice, bob = broker.with_key(), agent(user_id="alice"), agent(user_id="bob")
    alice.tried(TASK, ACTION, "+++", concepts=["qzmark"])
    alice.call("trace_consolidate")
    [rule] = waiting(admin)
    assert (rule["user_id"], rule["kind"], waiting(bob)) == ("alice", "rule", [])
    for other in (alice, agent(), broker.with_key(user_id="alice")):
        assert other.refusal("guidance_review", id=rule["id"], approve=True)[0] == 403
    assert bob.route(TASK)["text"] == ""

    words = "Handle a small refund request without a receipt."
    admin.call("guidance_review", id=rule["id"], approve=True, description=words)
    admin.call("upkeep_run")
    broker.settle()
    assert (bob.route(TASK)["applicable_rules"], bob.traces(), waiting(admin)) == ([words], [], [])
    admin.call("guidance_review", id=rule["id"], approve=False)
    assert (bob.route(TASK)["text"], waiting(admin)) == ("", [])
    assert alice.route(TASK)["applicable_rules"] == [words]


def test_a_users_reports_on_a_shared_trace_count_for_them_alone(broker, agent):
    app, alice, bob = agent(), agent(user_id="alice"), agent(user_id="bob")
    untried, proven = app.tried(TASK, ACTION), app.tried(TASK, "Check the order", "+++")
    for _ in range(3):
        own = alice.report(untried, "+")
        alice.report(proven, "-")
    app.call("trace_consolidate")
    assert (own["user_id"], own["successes"]) == ("alice", 3)
    assert ACTION in alice.route(TASK)["text"]
    told = bob.route(TASK)
    assert "Check the order" in told["text"] and ACTION not in told["text"]
    assert told["anti_patterns"] == []
    broker.with_key().call("trace_delete", trace_id=untried["id"])
    assert ACTION not in str(alice.traces())


def test_an_import_keeps_approvals_and_shares_nothing_else_and_old_traces_expire(broker, agent):
    admin, alice, bob = broker.with_key(), agent(user_id="alice"), agent(user_id="bob")
    old = [alice.tried(TASK, action, "+++") for action in (ACTION, "Check the order")]
    alice.call("trace_consolidate")
    [sound] = (each for each in waiting(admin) if "Check" in each["description"])
    admin.call("guidance_review", id=sound["id"], approve=True)
    records, page = [], admin.call("export_records")
    while page["records"]:
        records += page["records"]
        page = admin.call("export_records", cursor=page["next_cursor"])
    for trace in old:
        admin.call("trace_delete", trace_id=trace["id"])
    long_ago = dict.fromkeys(("created_at", "reported_at"), "2020-01-01T00:00:00Z")
    as_released = {"trace": long_ago, "guidance": {"user_id": None, "origin": "generalised"}}
    admin.call("import_records", records=[each | as_released[each["type"]] for each in records])
    assert bob.route(TASK)["applicable_rules"] == [sound["description"]]
    assert [each["user_id"] for each in waiting(admin)] == ["alice"]

    alice.tried("Close a ticket", "Thank them")
    broker.configure(upkeep={"trace_retention_days": 30})
    admin.call("upkeep_run")
    broker.settle()
    assert {each["action"] for each in alice.traces()} == {"Check the order", "Thank them"}
    assert waiting(admin) == []


def fix(client, answer, sender="user"):
    client.conversation(
        [
            *said("The printer is stuck."),
            {"role": "assistant", "tool_calls": [call("1", "restart_spooler")]},
            *said("Restarted.", role="tool", tool_call_id="1"),
            *said("Try it now.", role="assistant"),
            *said(answer, sender=sender),
        ]
    )


def test_captured_turns_become_a_rule_from_what_their_user_says_next(broker, provider, agent):
    wordings = iter(["Restart the spooler", "Bounce the print service", *["Reset the queue"] * 9])
    outcomes = {"Printing again, cheers": "success", "Still stuck": "failure"}

    def answer(body):
        instructions, material = (each["content"] for each in body["messages"])
        if "finished turn" in instructions:
            seen = {"intent": "Free a stuck printer", "action": next(wordings), "repeats": 1}
            return completion(json.dumps(seen | {"justification": "Jobs had piled up"}))
        if "user_said" not in material:
            return completion('{"lessons": []}')
        if "Unspeakable" in material:
            return completion("", finish_reason="content_filter")
        outcome = outcomes.get(json.loads(material)["user_said"], "unknown")
        return completion(json.dumps({"outcome": outcome}))

    provider.routes["/chat/completions"] = answer
    broker.configure(llm=provider.settings(), knowledge=BY_RULES, lessons={"capture": True})
    alice = agent(user_id="alice")
    fix(alice.client, "Printing again, cheers", sender="a bystander")
    broker.settle()
    for words in (
        "Unspeakable",
        "And the scanner?",
        "Still stuck",
        *["Printing again, cheers"] * 5,
    ):
        fix(alice.client, words)
        assert broker.settle()["failed"] == 0
    [trace] = alice.traces()
    assert (trace["successes"], trace["failures"], trace["status"]) == (5, 1, "rule")
    assert agent(user_id="bob").route("Free a stuck printer")["text"] == ""
    passed = broker.with_key().call("jobs_status")["passed_over"]
    assert [each["item"].startswith("the outcome of trace") for each in passed] == [True]
