"""Storing documents, and what a model is given of them."""

import base64
import random

import pytest

from context_broker_client import Client
from tests.support.broker import said
from tests.support.files import pdf
from tests.support.proxy import App

HANDBOOK = """# Leave
Full-time staff get 25 days of paid holiday a year.
# Part-time work
Part-timers earn holiday in proportion to their hours.
# Parking
The garage on Dock Street is free for bicycles.
"""


def put(client, content=HANDBOOK, **owner):
    return client.call(
        "doc_put", name="handbook.md", content=content, **owner or {"user_id": "ana"}
    )


def found(client, query, **owner):
    return client.call("doc_search", query=query, **owner or {"user_id": "ana"})["passages"]


def test_a_document_is_found_read_replaced_and_erased(broker, provider):
    broker.configure(embeddings=provider.settings())
    first = put(broker)
    assert (found(broker, "garage bicycles")[0]["heading"], first["passages"]) == ("Parking", 3)
    assert found(broker, "garage bicycles", user_id="ben") == []
    broker.settle()
    provider.requests.clear()

    second = put(broker, HANDBOOK.replace("25 days", "28 days"))
    broker.settle()
    embedded = [text for body in provider.bodies("/embeddings") for text in body["input"]]
    assert second["id"] == first["id"] and len(embedded) == 1 and "28 days" in embedded[0]
    assert "25 days" not in str(broker.dump())
    page = broker.call("doc_get", document_id=first["id"], offset=1, limit=1)
    assert ([each["heading"] for each in page["passages"]], page["has_more"]) == (
        ["Part-time work"],
        True,
    )
    assert [each["name"] for each in broker.call("doc_search", user_id="ana")["documents"]] == [
        "handbook.md"
    ]

    broker.call("doc_delete", document_id=first["id"])
    assert "Dock" not in str(broker.dump())
    put(broker)
    broker.call("user_erase", user_id="ana")
    assert "dock" not in str(broker.dump()).lower() and broker.settle()["failed"] == 0


def test_a_project_has_its_own_documents_and_those_of_none(broker):
    put(broker.with_headers(x_project="a"))
    assert put(broker)["project"] == "a"
    assert [len(found(broker.with_headers(x_project=p), "garage")) for p in "ab"] == [1, 0]
    assert (
        broker.with_headers(x_project="b").refusal(
            "doc_put", name="handbook.md", content="B", user_id="ana"
        )[0]
        == 403
    )


@pytest.mark.parametrize(
    "body", [{}, {"content": " "}, {"content": "a", "data": "YQ=="}, {"data": "?"}]
)
def test_a_document_with_no_one_body_is_refused(broker, body):
    assert broker.refusal("doc_put", name="a.txt", user_id="ana", **body)[0] == 400


def test_the_proxy_quotes_what_a_turn_needs_and_nothing_stale(memory, broker):
    put(broker)
    broker.settle()
    assert [memory.added(text) for text in ("What's 17 * 23?", "Write a haiku about rain.")] == [
        "",
        "",
    ]
    added = memory.added("How much vacation do I get?")
    assert "[handbook.md, Leave] Full-time staff get 25 days" in added and "garage" not in added
    chat = [*said("How much vacation do staff get?"), *said("25 days.", role="assistant")]
    app = App(broker, "chat")
    app.say("and for part-timers?", after=chat)
    assert "in proportion" in memory.model.accepted[-1]["messages"][-1]["content"]
    put(broker, HANDBOOK.replace("in proportion to", "by a table of"))
    app.say("Is that so for part-timers?")
    sent = str(memory.model.accepted[-1])
    assert "in proportion" not in sent and "by a table of" in sent


def test_small_talk_that_shares_a_word_with_a_passage_gets_none(broker):
    broker.configure(embeddings={"provider": "local"})
    put(broker, HANDBOOK + "# Forms\nSee the table of tax codes before going to payroll.\n")
    broker.settle()

    def added(text):
        chat = broker.conversation(said(text), user_id="ana")
        return "handbook.md" in str(
            broker.retrieve(broker.window(chat, "knowledge-enriched", 4_000))
        )

    asked = ("See you!", "How's it going?", "Where can I find the tax codes?")
    assert [*map(added, asked)] == [False, False, True]


@pytest.mark.parametrize("scanned", [0, 3, 100])
def test_a_filter_keeps_to_its_documents_however_many_passages_they_have(broker, scanned):
    broker.configure(ranking={"exact_scan_limit": scanned})
    broker.call("space_put", name="team", members=["ana"])
    put(broker, space="team", metadata={"year": 2025})
    put(broker, HANDBOOK.replace("Dock", "Mill"), user_id="ana", metadata={"year": 2026})
    hits = [
        found(broker, "garage", user_id="ana", metadata={"year": y}) for y in (2024, 2025, 2026)
    ]
    assert [{each["space"] for each in some} for some in hits] == [set(), {"team"}, {None}]


def test_no_passage_has_a_part_of_a_long_key_or_a_secret_in_its_heading(broker):
    body = base64.b64encode(random.Random(1).randbytes(2_350)).decode()
    lines = [body[at : at + 64] for at in range(0, len(body), 64)]
    key = ["-----BEGIN RSA PRIVATE KEY-----", *lines, "-----END RSA PRIVATE KEY-----", "Rotate it."]
    files = {
        "key.txt": "\n".join(key).encode(),
        "key.json": "\\n".join(key).encode(),
        "key.pdf": pdf(["\n".join(key[:30]), "\n".join(key[30:])]),
    }
    for name, data in files.items():
        sent = base64.b64encode(data).decode()
        id_ = broker.call("doc_put", user_id="ana", name=name, data=sent)["id"]
        kept = str(broker.call("doc_get", document_id=id_))
        assert "Rotate it." in kept and not any(line[:20] in kept for line in lines), name
    prose = f"It opens with {key[0]} and its digest is {'3fa9' * 16}."
    id_ = put(broker, f"# password=Tr0ub4dor9\nThe router is upstairs.\n# Keys\n{prose}")["id"]
    assert prose in str(broker.call("doc_get", document_id=id_))
    hits = str(found(broker, "router upstairs"))
    assert "router" in hits and "Tr0ub4dor9" not in hits


def test_the_client_pages_through_documents_and_through_passages(broker):
    with Client(broker.url, user="ana") as client:
        for name in "abc":
            client.doc_put(name=name, content="The garage is free.")
        for asked in ({}, {"query": "garage"}):
            pages = client.paginate(client.doc_search, limit=2, **asked)
            assert sorted(each.name for each in pages) == ["a", "b", "c"]


def test_a_passage_that_bears_on_the_turn_brings_no_others_with_it(broker):
    broker.configure(embeddings={"provider": "local"})
    leave = "# Leave\nEach parent gets 120 days of paid parental leave.\n"
    put(broker, leave + "# Expenses\nSend receipts within a month. Trains are second class.\n")
    broker.settle()
    chat = broker.conversation(said("How much leave do I get for the baby?"), user_id="ana")
    window = str(broker.retrieve(broker.window(chat, "knowledge-enriched", 4_000)))
    assert "120 days" in window and "receipts" not in window
