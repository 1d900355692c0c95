"""What a space shares, and with whom."""

from dataclasses import replace

import httpx
import pytest
from typer.testing import CliRunner

from context_broker.chat import last_request, recall
from context_broker.cli.main import app
from context_broker.core.caller import Caller
from context_broker.spaces import membership
from tests.support.broker import said
from tests.support.proxy import FIELDS, MAKERS, App, proxy_to
from tests.support.strict import Say

FACT, PASSAGE = "The Falcon launch is on 9 May.", "Falcon is built in the Tallinn works."


def people(broker):
    broker.call("space_put", name="team", members=["ana", "group:ops"], writers=["wes"])
    ana, wes, eve = (broker.with_headers(x_user_id=name) for name in ("ana", "wes", "eve"))
    fact = wes.call("knowledge_add", space="team", content=FACT)
    return ana, wes, eve, fact, wes.call("doc_put", space="team", name="plan.txt", content=PASSAGE)


def test_members_read_writers_write_and_others_find_nothing(broker):
    ana, wes, eve, fact, document = people(broker)
    [found] = ana.call("knowledge_search", query="Falcon launch")["memories"]
    assert (found["space"], ana.memories(), len(ana.memories(space="team"))) == ("team", [], 1)
    assert ana.call("doc_search", query="Falcon")["passages"][0]["space"] == "team"
    assert "Falcon" not in str(
        [eve.call(t, query="Falcon") for t in ("knowledge_search", "doc_search")]
    )
    assert [len(each.call("space_list")["spaces"]) for each in (ana, eve, broker)] == [1, 0, 1]
    for tool, arguments in (
        ("knowledge_add", {"space": "team", "content": "Mine."}),
        ("knowledge_add", {"memory_id": fact["id"], "pinned": True}),
        ("knowledge_delete", {"memory_id": fact["id"]}),
        ("doc_put", {"space": "team", "name": "plan.txt", "content": "Mine."}),
        ("doc_delete", {"document_id": document["id"]}),
    ):
        assert [each.refusal(tool, **arguments)[0] for each in (ana, eve)] == [403, 404], tool
    assert eve.refusal("doc_get", document_id=document["id"])[0] == 404
    assert wes.refusal("space_put", name="team", members=["*"])[0] == 403
    wes.call("knowledge_delete", memory_id=fact["id"])
    assert ana.memories(space="team") == []


def test_a_sign_in_group_is_a_member_and_a_user_of_that_name_is_not(broker):
    people(broker)
    callers = (
        Caller("default", "agent", "gil", groups=["ops"]),
        Caller("default", "agent", "group:ops"),
    )
    assert [len(membership.visible(broker.services, each)) for each in callers] == [1, 0]


@pytest.mark.parametrize(
    ("protocol", "member"), [("chat", "ana"), ("responses", "*"), ("messages", "*")]
)
def test_leaving_ends_access_in_an_open_chat_too(broker, provider, protocol, member):
    model = proxy_to(broker, provider, MAKERS[protocol], told=32_000)
    ana, *_ = people(broker)
    broker.call("space_put", name="team", members=[member])
    app = App(broker, protocol)
    app.history = [] if protocol == "messages" else said("Be brief.", role="system")
    app.say("When is the Falcon launch, and where is Falcon built?")
    assert all(each in str(model.accepted[-1]) for each in (FACT, PASSAGE, "space team"))
    sent = model.accepted[-1]
    items = [*sent[FIELDS[protocol]], {"role": "system", "content": sent.get("system")}]
    assert {each.get("role") for each in items if "Tallinn" in str(each)} == {"user"}
    broker.call("space_put", name="team", members=[])
    app.say("When is the Falcon launch again?")
    assert "9 May" not in str(model.accepted[-1]) and "Tallinn" not in str(model.accepted[-1])
    assert ana.refusal("doc_search", space="team")[0] == 404


def test_nothing_that_a_writer_says_enters_it_and_deleting_it_leaves_nothing(broker):
    _, wes, *_ = people(broker)
    wes.conversation(said("I live in Porto."))
    broker.settle()
    assert [each["content"] for each in wes.memories(space="team")] == [FACT]
    broker.call("user_erase", user_id="wes")
    assert (
        broker.call("space_list")["spaces"][0]["writers"] == []
        and len(broker.memories(space="team")) == 1
    )
    assert broker.call("space_delete", name="team") == {
        "name": "team",
        "memories": 1,
        "documents": 1,
    }
    assert "falcon" not in str(broker.dump()).lower()


@pytest.mark.parametrize("taken", ["space:team", "anonymous:7", "imperator:x"])
def test_nobody_can_pass_for_another_kind_of_owner(broker, provider, taken):
    people(broker)
    proxy_to(broker, provider, "deepseek")
    refused = [
        broker.with_headers(x_user_id=taken).refusal("knowledge_list"),
        *(broker.refusal(tool, user_id=taken) for tool in ("knowledge_list", "user_erase")),
        broker.refusal("knowledge_add", user_id=taken, content="Mine."),
        broker.refusal("conv_create_conversation", user_id=taken),
        broker.refusal("key_create", user_id=taken),
    ]
    assert {(status, f"user:{taken}" in text) for status, text in refused} == {(400, True)}
    chat = {"model": "gpt-5", "user": taken, "messages": said("When is Falcon?")}
    assert httpx.post(f"{broker.url}/memory/v1/chat/completions", json=chat).status_code == 400
    broker.conversation(said("I live in Porto.", sender=taken))
    broker.settle()
    assert len(broker.memories(space="team")) == len(broker.memories(user_id=f"user:{taken}")) == 1


def test_a_bundle_has_spaces_and_documents_and_brings_back_nothing_erased(broker, tmp_path):
    ana, _, _, _, document = people(broker)
    own = ana.call("doc_put", name="notes.md", content="# Bees\nFeed them in March.")
    gone = ana.call("doc_put", name="old.md", content="Deleted since.")

    def run(command, name, *more):
        result = CliRunner().invoke(
            app, [command, str(tmp_path / name), "--url", broker.url, *more]
        )
        assert result.exit_code == 0, result.output

    def stored():
        read = [ana.call("doc_get", document_id=each["id"]) for each in (document, own)]
        return read, ana.call("space_list"), [m["id"] for m in ana.memories(space="team")]

    before = stored()
    run("export", "all.jsonl")
    run("export", "ana.jsonl", "--user", "ana")
    hers = (tmp_path / "ana.jsonl").read_text()
    assert "Bees" in hers and "Falcon" not in hers and "wes" not in hers
    ana.call("doc_delete", document_id=gone["id"])
    broker.call("space_delete", name="team")
    run("import", "all.jsonl")
    assert [each["name"] for each in ana.call("doc_search")["documents"]] == ["notes.md"]
    broker.call("user_erase", user_id="ana")
    run("import", "all.jsonl", "--restore-erased")
    assert stored() == before
    assert ana.call("doc_search", query="Tallinn")["passages"][0]["content"] == PASSAGE


def test_a_prompts_briefing_tells_a_member_once(broker):
    broker.configure(embeddings={"provider": "local"})
    ana, _, eve, *_ = people(broker)
    broker.settle()
    prompt = "Say in which works Falcon is built, and when its launch is"
    first = ana.call("conv_briefing", query=prompt)
    assert all(each in first["text"] for each in (FACT, PASSAGE, "space team")), first["text"]
    assert ana.call("conv_briefing", query=prompt, told=first["told"])["text"] == ""
    assert ana.call("conv_briefing", query="Rename the parser's helper functions")["text"] == ""
    assert eve.call("conv_briefing", query=prompt)["text"] == ""


def test_a_correction_to_a_spaces_fact_goes_when_its_reader_leaves(broker, provider):
    model = proxy_to(broker, provider, "deepseek", told=32_000)
    _, wes, _, fact, _ = people(broker)
    app = App(broker, "chat")
    app.say("When is the Falcon launch?")
    wes.call("knowledge_add", space="team", content="It was put off.", replaces=fact["id"])
    app.say("Write a haiku about rain.")
    assert "No longer true" in str(model.accepted[-1])
    broker.call("space_put", name="team", members=[])
    app.say("Write another.")
    assert "9 May" not in str(model.accepted[-1])


def test_one_who_left_a_group_has_nothing_of_it_in_a_chat_or_its_record(
    broker, provider, monkeypatch
):
    model = proxy_to(broker, provider, "deepseek", told=32_000)
    people(broker)
    broker.call("space_put", name="team", members=["group:ops"])
    app, made = App(broker, "chat"), Caller.__init__

    def in_ops(self, *arguments, **fields):
        made(self, *arguments, **fields)
        object.__setattr__(self, "groups", ("ops",))

    with monkeypatch.context() as patch:
        patch.setattr(Caller, "__init__", in_ops)
        app.say("Where is Falcon built?")
    asked = last_request.ShowRequest(conversation_id=app.thread)
    ana = Caller("default", "agent", "ana")
    shown = (
        last_request.chat_last_request.run(asked, each, broker.services)
        for each in (replace(ana, groups=["ops"]), ana)
    )
    assert ["Tallinn" in str(each) for each in shown] == [True, False]
    app.say("Where is Falcon built, again?")
    assert "Tallinn" not in str(model.accepted[-1])


def test_an_apps_key_learns_nothing_of_a_space_that_it_is_not_in(broker):
    admin, outsider = broker.with_key(), broker.with_key(role="agent")
    admin.call("space_put", name="merger", members=["group:board"])
    edge = {"subject": "Falcon", "predicate": "bought_by", "object": "Osprey"}
    admin.call("knowledge_add", space="merger", content="Osprey buys Falcon.", **edge)
    admin.call("doc_put", space="merger", name="plan.txt", content="Osprey buys Falcon.")
    assert "merger" in str(admin.call("events_list"))
    for tool in broker.services.catalog.tools.values():
        for arguments in ({}, {"query": "Falcon"}, {"name": "Falcon"}) if tool.read_only else ():
            reply = outsider.http.post(f"/v1/tools/{tool.name}", json=arguments).text
            assert "merger" not in reply and "Osprey" not in reply, tool.name
    assert outsider.call("query_graph", query="MATCH (a) RETURN a")["rows"] == []


@pytest.mark.parametrize("protocol", list(MAKERS))
def test_the_recall_tool_finds_passages_which_go_when_their_reader_leaves(
    broker, provider, protocol
):
    model = proxy_to(broker, provider, MAKERS[protocol], size=3_000, told=3_000)
    people(broker)
    app = App(broker, protocol)
    while not model.accepted or recall.NAME not in str(model.accepted[-1].get("tools")):
        assert len(model.accepted) < 20
        app.say(f"Note {len(model.accepted)}: " + "the rain goes on and on. " * 60)
    replies = [Say(calls=[(recall.NAME, {"query": "Falcon built"})])]
    model.script = lambda body: replies.pop() if replies else "Done."
    app.say("Look it up.")
    app.say("Thanks.")
    assert f"[plan.txt, space team] {PASSAGE}" in str(model.accepted[-1])
    broker.call("space_put", name="team", members=[])
    app.say("Thanks again.")
    assert "Tallinn" not in str(model.accepted[-1]) and model.refusals == []
