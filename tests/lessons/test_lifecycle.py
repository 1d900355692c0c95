import json

import pytest

from context_broker.core.caller import EVERY, Caller, Scope
from context_broker.events.outbox import changing
from context_broker.lessons import traces
from tests.support.broker import BY_RULES, call, said
from tests.support.provider import completion

TASK = "Deploy the billing service"
UNKNOWN = "00000000-0000-0000-0000-000000000001"


def test_one_agent_learns_another_is_told_and_an_isolated_one_is_not(broker, provider, agent):
    provider.dimensions = 512
    provider.synonyms = {"ship": "deploy", "invoicing": "billing", "backend": "service"}
    sharing = [{"agent": "c", "policy": "isolated"}]
    broker.configure(embeddings=provider.settings(), lessons={"sharing": sharing})
    a, b, c = map(agent, "abc")
    a.tried(TASK, "Restart all pods", "--")
    a.tried(TASK, "Use a canary", "+++")
    a.call("trace_consolidate")
    broker.settle()
    told = b.route("Ship the invoicing backend")
    assert "Use a canary" in told["applicable_rules"][0]
    assert "Restart all pods" in told["anti_patterns"][0]
    assert c.route("Ship the invoicing backend")["text"] == b.route("Bake rye bread")["text"] == ""


@pytest.mark.parametrize(
    ("outcomes", "confidence", "status"),
    [
        ("", 0.5, "captured"),
        ("++", 0.7, "validated"),
        ("+++", 0.8, "rule"),
        ("+++-", 0.65, "validated"),
        ("-", 0.35, "validated"),
        ("--", 0.2, "anti_pattern"),
        ("-----", 0, "anti_pattern"),
    ],
)
def test_outcomes_move_confidence_and_decide_standing(agent, outcomes, confidence, status):
    a = agent()
    a.tried(TASK, "Use a canary", outcomes)
    a.call("trace_consolidate")
    assert [(t["confidence"], t["status"]) for t in a.traces()] == [(confidence, status)]


def test_rules_with_a_concept_form_a_skill_that_goes_when_one_starts_to_fail(broker, agent):
    a = agent()
    canary = a.tried(TASK, "Use a canary", "+++", concepts=["Deploys"])
    a.tried("Roll back a release", "Revert the tag", "+++", concepts=["deploys", "git"])
    broker.settle()
    assert [skill["name"] for skill in a.call("trace_consolidate")["skills"]] == [
        "deploys-playbook"
    ]
    broker.settle()
    before = broker.dump()
    assert a.call("trace_consolidate")["changes"] == 0
    assert all(broker.dump()[table] == before[table] for table in ("traces", "guidance", "events"))
    body = a.call("load_skill", name="deploys-playbook")["body"]
    assert "canary" in body and "Revert" in body
    assert a.route(TASK)["recommended_skills"] == ["deploys-playbook"]
    assert a.report(canary, "-")["status"] == "validated"
    assert "canary" not in a.route(TASK)["text"] and a.skills() == []


def test_repeats_merge_unless_their_outcomes_or_actions_differ(broker, agent):
    a, action = agent(), "Use a canary on one pod in each region first"
    first = a.tried(TASK, action, "++")
    second = a.tried(f"{TASK}.", f"{action} today", "+")
    opposed = a.tried(TASK, action, "--")
    negated = a.tried(TASK, f"Never {action}", "+")
    result = a.call("trace_consolidate")
    assert (len(result["rules"]), len(result["anti_patterns"])) == (1, 1)
    assert [t["id"] for t in a.traces()] == [negated["id"], opposed["id"], first["id"]]
    assert first["id"] in a.traces()[0]["precedents"]
    assert (a.report(second, "+")["id"], a.traces()[2]["successes"]) == (first["id"], 4)


def test_a_burst_of_repeats_is_settled_by_one_consolidation(broker, agent):
    a = agent()
    with (
        broker.services.db.transaction(Scope("acme", EVERY)) as tx,
        changing(tx, broker.services) as change,
    ):
        for _ in range(45):
            decision = traces.Decision(intent=TASK, action="Use a canary", justification="Safe")
            traces.add(change, decision, Caller("acme", "agent", agent="a"))
    a.call("trace_consolidate")
    assert (len(a.traces()), a.call("trace_consolidate")["changes"]) == (1, 0)


def test_a_lesson_that_two_agents_learnt_is_told_once(agent):
    for name in "ab":
        agent(name).tried(TASK, "Use a canary", "+++")
    assert len(agent().call("trace_consolidate")["rules"]) == 2
    assert len(agent().route(TASK)["applicable_rules"]) == 1


def test_upkeep_consolidates_too(broker, agent):
    agent().tried(TASK, "Use a canary", "+++")
    broker.with_key().call("upkeep_run")
    broker.settle()
    assert agent().traces("canary")[0]["status"] == "rule"


def test_traces_are_in_the_graph_and_tool_use_is_counted(broker, agent):
    a = agent()
    a.tried(TASK, "Use a canary", "+", tool_calls=["kubectl", call("1", "kubectl"), "curl"])
    a.tried(TASK, "Use a canary pod", "-", tool_calls=[{"name": "kubectl", "success": False}])
    broker.settle()
    assert a.call("trace_stats")["tools"][0] == {
        "name": "kubectl",
        "calls": 3,
        "failed_calls": 1,
        "traces": 2,
        "successes": 1,
        "failures": 1,
    }
    assert [label["label"] for label in a.call("inspect_schema")["labels"]] == ["Trace"]
    query = "MATCH (t:Trace)-[:HAS_PRECEDENT]->(p) RETURN p.action AS action"
    assert a.call("query_graph", query=query)["rows"] == [{"action": "Use a canary"}]
    assert a.refusal("trace_validate", trace_id=UNKNOWN, success=True)[0] == 404


OBSERVED = {
    "intent": "Reset the password of Qzmark",
    "action": "Unlock the account first",
    "justification": "A locked account gets no mail",
    "facts": ["It is Tuesday", "The account is locked"],
    "decisive": [2],
    "concepts": ["accounts"],
}
TURN = [
    *said("Reset my password."),
    {"role": "assistant", "tool_calls": [call("1", "unlock", '{"token": "abc123def456"}')]},
    *said("Unlocked.", role="tool", tool_call_id="1"),
]


def capture(broker, provider, advice, **lessons):
    def answer(body):
        is_a_turn = "finished turn" in body["messages"][0]["content"]
        return completion(json.dumps({"traces": [OBSERVED]} if is_a_turn else {"advice": advice}))

    provider.routes["/chat/completions"] = answer
    broker.configure(llm=provider.settings(), knowledge=BY_RULES, lessons=lessons)


def test_capture_is_off_until_asked_for(broker, provider, agent):
    capture(broker, provider, "")
    agent().client.conversation([*TURN, *said("Done.", role="assistant")])
    broker.settle()
    assert (agent().traces(), provider.bodies("/chat/completions")) == ([], [])


@pytest.mark.parametrize(
    ("advice", "is_clean"),
    [
        ("Unlock an account before a password reset.", True),
        ("Unlock qzmark for a password reset.", False),
    ],
)
def test_a_captured_trace_stays_its_users_and_only_an_approved_rule_reaches_others(
    broker, provider, agent, advice, is_clean
):
    capture(broker, provider, advice, capture=True)
    alice, bob = agent(user_id="alice"), agent(user_id="bob")
    conversation = alice.client.conversation(
        [*said("Hi."), *said("Hello.", role="assistant"), *TURN]
    )
    broker.settle()
    assert alice.traces() == []
    alice.client.store(conversation, said("Done.", role="assistant"))
    broker.settle()
    [trace] = alice.traces()
    assert (trace["constraints"], trace["agent"]) == (["The account is locked"], "a")
    assert "abc123" not in str([trace, provider.requests])

    alice.report(trace, "+++")
    alice.call("trace_consolidate")
    assert broker.settle()["failed"] == 0
    assert len(alice.route("password reset")["applicable_rules"]) == 1
    assert bob.route("password reset")["text"] == ""
    admin = broker.with_key()
    [waiting] = admin.call("list_skills", waiting=True)["skills"]
    assert (waiting["description"] == advice) == is_clean
    admin.call("guidance_review", id=waiting["id"], approve=is_clean)
    assert bob.route("password reset")["applicable_rules"] == [advice] * is_clean
    seen = [bob.traces("password"), bob.call("query_graph", query="MATCH (n) RETURN n")]
    assert "qzmark" not in str(seen).lower()

    assert alice.call("conv_delete", conversation_id=conversation)["traces"] == 1
    assert "qzmark" not in str(broker.dump()).lower()
    assert bob.route("password reset")["text"] == ""


def test_a_trace_from_a_conversation_of_no_user_is_its_senders(broker, provider, agent):
    capture(broker, provider, "", capture=True)
    asked, done = said("Reset it.", sender="alice"), said("Done.", role="assistant")
    agent().client.conversation([*asked, *TURN[1:], *done])
    assert broker.settle()["failed"] == 0
    assert [trace["user_id"] for trace in agent().traces()] == ["alice"]
    assert agent(user_id="bob").traces() == []


def test_a_name_that_opens_the_intent_is_not_shared(broker, provider, agent):
    capture(broker, provider, "Unlock the account, as with Qzmark.")
    alice = agent(user_id="alice")
    alice.tried("Qzmark is locked out", "Unlock the account", "+++")
    alice.call("trace_consolidate")
    broker.settle()
    assert [rule["origin"] for rule in alice.call("trace_consolidate")["rules"]] == ["personal"]


def test_with_no_model_a_users_rule_is_theirs_alone_and_is_erased_with_them(broker, agent):
    alice = agent(user_id="alice")
    for action in ("Ask Qzmark", "Mail the office"):
        alice.tried(TASK, action, "+++", concepts=["qzmark"])
    alice.give("skill", "mine", "Qzmark's way to deploy")
    alice.call("trace_consolidate")
    assert len(alice.skills()) == 2
    assert agent(user_id="bob").skills() == []
    assert agent().route(TASK)["text"] == ""
    assert broker.with_key().call("user_erase", user_id="alice")["traces"] == 2
    assert "qzmark" not in str(broker.dump()).lower()
