"""A large write packs its rarer terms into shared rows, and nothing but the cost may differ."""

import random
import struct
from itertools import islice

import pytest

from context_broker.core.caller import EVERY, Scope
from context_broker.search import index, postings
from context_broker.search.terms import terms
from tests.support.broker import said

WORDS = [f"{stem}{n}" for n in range(600) for stem in ("w", "ww", "слово", "x" * 58)]


def texts(count=300):
    dice = random.Random(1)
    chinese = "".join(map(chr, dice.choices(range(0x4E00, 0x4F00), k=3_000)))
    return [*(" ".join(["common", *dice.choices(WORDS, k=12)]) for _ in range(count - 1)), chinese]


def entries(broker, conversation, wanted):
    """Each term's places, as a search reads them."""
    [(collection,)] = broker.sql("SELECT collection FROM conversations WHERE id = %s", conversation)
    found = set()
    with broker.services.db.connect(Scope("default", EVERY)) as session:
        for term, bases, sizes, packed in index.postings_of(session, [collection], wanted):
            places = postings.ENTRY.iter_unpack(packed)
            runs = zip(
                struct.iter_unpack(">ii", bases), struct.iter_unpack(">i", sizes), strict=True
            )
            for (_, base), (size,) in runs:
                for shift, *rest in islice(places, size // postings.ENTRY.size):
                    found.add((term, base + shift, *rest))
    return found


@pytest.fixture
def twins(broker, monkeypatch):
    """The same messages with shared rows, and without, and every term of theirs."""
    monkeypatch.setattr(index, "TERMS_HELD", 3_000)
    packed = broker.conversation(said(*texts()))
    with monkeypatch.context() as patch:
        patch.setattr(postings, "LEAST_TERMS_TO_SHARE", 10**9)
        plain = broker.conversation(said(*texts()))
    return packed, plain, {term for text in texts() for term in terms(text)}


def test_shared_rows_give_the_same_entries_in_a_tenth_of_the_rows(broker, twins):
    packed, plain, every = twins
    assert entries(broker, packed, every) == entries(broker, plain, every) != set()
    assert entries(broker, packed, {"w", "w1w", "лово1"}) == set()
    [(own,), (shared,)] = broker.sql(
        "SELECT count(*) FROM postings UNION ALL SELECT count(*) FROM posting_buckets"
    )
    assert 0 < 10 * shared < own
    hits = [broker.search("w7 слово9 common", conversation_id=each) for each in (packed, plain)]
    assert hits[0] == hits[1] != []


def test_erasing_a_message_takes_its_words_out_of_shared_rows_and_leaves_the_rest(broker, twins):
    packed, plain, every = twins
    before, gone = entries(broker, packed, every), {1, 2, 258, 300}
    for conversation in (packed, plain):
        ids = [m["id"] for m in broker.history(conversation) if m["sequence_number"] in gone]
        broker.call("conv_delete", conversation_id=conversation, message_ids=ids)
    left = {each for each in before if each[1] not in gone}
    assert entries(broker, packed, every) == left
    rows = broker.sql("SELECT terms, entries FROM posting_buckets")
    stored = {term for row in rows for term, _ in postings.in_bucket_row(*row)}
    assert stored | {"common"} == {each[0] for each in left}
    assert len(set(broker.sql("SELECT passages, terms FROM collections WHERE passages > 0"))) == 1
    broker.call("conv_delete", conversation_id=packed)
    assert broker.sql("SELECT count(*) FROM posting_buckets") == [(0,)]


def test_another_tenant_finds_nothing_in_shared_rows(broker, twins):
    stranger = broker.with_key("other")
    stranger.conversation(said("hello"))
    assert stranger.search("w7 w8 w9 слово9") == []


def test_small_writes_are_merged_and_are_still_found_and_erased_one_by_one(broker, monkeypatch):
    monkeypatch.setattr(index, "BLOCK", 8)
    many = " ".join(WORDS[:2] + [f"z{n}" for n in range(600)])
    contents = [f"common only{n} {many if n == 2 else ''}" for n in range(20)]
    ids = [
        broker.call("doc_put", user_id="ana", name=f"{n}.txt", content=text)["id"]
        for n, text in enumerate(contents)
    ]

    def names(query):
        found = broker.call("doc_search", user_id="ana", query=query, limit=50)["passages"]
        return [each["name"] for each in found]

    [(rows,)] = broker.sql("SELECT count(*) FROM postings WHERE term = 'common'")
    assert rows < 12
    assert [names(f"only{n}")[0] for n in range(20)] == [f"{n}.txt" for n in range(20)]
    for n in (0, 2, 5):
        broker.call("doc_delete", document_id=ids[n])
    assert (len({*names("common")}), names("only5"), names("z77")) == (17, [], [])
    assert "only5" not in str(broker.dump())
