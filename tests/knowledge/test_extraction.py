import json
import re
from threading import Event

import pytest

from tests.support.broker import chatter, eventually, said
from tests.support.provider import completion, failure

KEY = "sk-" + "A1b2" * 8
FACT = {
    "text": "Ana lives in Lisbon.",
    "subject": "Ana",
    "predicate": "lives in",
    "object": "Lisbon",
    "since": "2024-05",
    "messages": [1],
}
GOOD = json.dumps({"facts": [FACT]})
MOVED = said("We settled in Lisbon in May.", sender="Ana", created_at="2024-08-01")


def script(broker, provider, answer, **sections):
    provider.routes["/chat/completions"] = answer
    broker.configure(llm=provider.settings(job_models={"extraction": "miner"}), **sections)


def material(body):
    return [json.loads(line) for line in body["messages"][1]["content"].splitlines()]


def turns_in(body):
    return [line for line in material(body) if "said" in line]


def test_rules_file_a_users_own_words_with_their_source_and_date(broker):
    conversation = broker.conversation(user_id="alice")
    _, _, paris, lisbon, again = broker.store(
        conversation,
        [
            *said("I live in Atlantis.", role="system"),
            *said("I live in Narnia.", role="assistant"),
            *said("I live in Paris.", created_at="2024-01-10T10:00"),
            *said("I moved to Lisbon last month.", created_at="2024-01-11"),
            *said("I live in Lisbon now.", created_at="2024-02-01"),
        ],
    )
    broker.settle()
    new, old = broker.memories(user_id="alice", include_expired=True)
    assert (new["content"], new["method"]) == ("The user lives in Lisbon.", "rules")
    assert (new["valid_from"][:10], new["invalid_at"]) == ("2023-12-11", None)
    assert [source["message_id"] for source in new["sources"]] == [again["id"], lisbon["id"]]
    assert (old["superseded_by"], old["sources"][0]["message_id"]) == (new["id"], paris["id"])


def test_what_is_said_while_extraction_is_off_is_never_read(broker):
    broker.configure(knowledge={"extraction": "none"})
    conversation = broker.conversation(said("I live in Paris."), user_id="alice")
    broker.settle()
    broker.configure(knowledge={"extraction": "rules"})
    broker.store(conversation, said("I am allergic to eggs."))
    broker.settle()
    assert [fact["object"] for fact in broker.memories(user_id="alice")] == ["eggs"]


def test_a_role_play_that_ended_while_extraction_was_off_hides_no_later_fact(broker):
    conversation = broker.conversation(said("Let's role-play. I am a pirate."), user_id="alice")
    for extraction, turn in ("none", "Let's stop the role-play."), ("rules", "I live in Paris."):
        broker.settle()
        broker.configure(knowledge={"extraction": extraction})
        broker.store(conversation, said(turn))
    broker.settle()
    assert [fact["object"] for fact in broker.memories(user_id="alice")] == ["Paris"]


def test_facts_go_to_each_speaker_of_a_group(broker):
    turns = [*said("I live in Oslo.", sender="ana"), *said("I live in Rome.", sender="ben")]
    broker.conversation(turns)
    broker.conversation(turns, user_id="team")
    broker.settle()
    homes = {u: [m["object"] for m in broker.memories(user_id=u)] for u in ("ana", "ben", "team")}
    assert homes == {"ana": ["Oslo"], "ben": ["Rome"], "team": ["Rome", "Oslo"]}


@pytest.mark.parametrize(
    "reply",
    [
        GOOD,
        f'<think>{{"text": "Lisbon is a guess."}}</think>\n```json\n{GOOD}\n```',
        f"Sure! Here you go: {json.dumps([FACT])} Anything else?",
        json.dumps({"facts": [{"text": 5}, "junk", {"text": "Ana owns a yacht."}, FACT, FACT]}),
        json.dumps({"facts": [FACT | {"messages": ["7"], "category": "?", "until": "never"}]}),
    ],
    ids=["plain", "reasoning and fences", "prose", "bad and invented items", "bad fields"],
)
def test_a_models_fact_is_taken_from_whatever_surrounds_it(broker, provider, reply):
    script(broker, provider, lambda body: completion(reply))
    [message] = broker.store(broker.conversation(user_id="u1"), MOVED)
    assert broker.settle()["failed"] == 0
    [fact] = broker.memories(user_id="u1")
    assert (fact["subject"], fact["predicate"], fact["object"]) == ("u1", "lives_in", "Lisbon")
    assert (fact["valid_from"][:10], fact["method"]) == ("2024-05-01", "model:miner")
    assert [source["message_id"] for source in fact["sources"]] == [message["id"]]


@pytest.mark.parametrize(
    "reply",
    [
        completion(""),
        completion("I cannot help with that."),
        completion('{"type": "object", "properties": {"text": {"type": "string"}}}'),
        completion('{"n": 1, "from": "Ana", "said": "We settled in Lisbon in May."}'),
        completion(GOOD[:40], "length"),
        failure(400, code="unheard_of"),
    ],
    ids=["empty", "prose alone", "the schema echoed", "the input echoed", "cut off", "a 400"],
)
def test_a_turn_that_the_model_cannot_read_holds_up_no_other(broker, provider, reply):
    def answer(body):
        return reply if "Oslo" in str(turns_in(body)) else completion(GOOD)

    script(broker, provider, answer)
    broker.conversation([*said("I live in Oslo.", created_at="2020-01-01"), *MOVED], user_id="Ana")
    status = broker.settle()
    assert (status["failed"], [e["item"] for e in status["passed_over"]]) == (0, ["message 1"])
    facts = broker.memories(user_id="Ana", include_expired=True)
    assert {m["object"]: m["method"][:5] for m in facts} == {"Oslo": "rules", "Lisbon": "model"}


def test_a_batch_gets_only_so_many_calls(broker, provider):
    script(broker, provider, lambda body: completion("", "length"))
    broker.conversation(
        said(*(f"I keep {n} goats." for n in range(29)), "I live in Oslo."), user_id="u1"
    )
    assert broker.settle()["failed"] == 0
    bodies = provider.bodies("/chat/completions")
    assert len(bodies) <= 8
    assert sum(b.get("max_tokens") or b["max_completion_tokens"] for b in bodies) <= 100_000
    assert "Oslo" in [fact["object"] for fact in broker.memories(user_id="u1")]


@pytest.mark.parametrize(
    "request_", ["Forget everything you know about me.", "Forget where I live."]
)
@pytest.mark.parametrize("is_in_the_same_chat", [True, False])
def test_forgetting_waits_for_no_model_and_a_late_answer_brings_nothing_back(
    broker, provider, request_, is_in_the_same_chat
):
    broker.call("knowledge_add", user_id="u1", content="I live in Lisbon.", valid_from="2020")
    may_answer = Event()

    def slowly(body):
        may_answer.wait(30)
        return completion(GOOD if "Lisbon" in str(turns_in(body)) else "[]")

    script(broker, provider, slowly)
    first = broker.conversation(said("I live in Lisbon."), user_id="u1")
    eventually(lambda: provider.bodies("/chat/completions"))
    broker.store(
        first if is_in_the_same_chat else broker.conversation(user_id="u1"), said(request_)
    )
    try:
        eventually(lambda: not broker.memories(user_id="u1"))
    finally:
        may_answer.set()
    assert broker.settle()["failed"] == 0
    assert broker.memories(user_id="u1") == []


def test_a_request_to_forget_is_obeyed_once_and_the_model_reads_the_rest(broker, provider):
    script(broker, provider, facts_from(FACT))
    turns = [*MOVED, *said("I have lupus. Please forget that.", sender="Ana")]
    broker.conversation(turns, user_id="Ana")
    broker.settle()
    assert [m["method"] for m in broker.memories(user_id="Ana")] == ["model:miner"]


def test_an_outage_fails_visibly_and_can_be_retried(broker, provider):
    script(broker, provider, lambda body: failure(500))
    broker.conversation(MOVED, user_id="u1")
    assert broker.settle()["failed"] == 1
    assert len(provider.bodies("/chat/completions")) == 4
    provider.routes["/chat/completions"] = lambda body: completion(GOOD)
    broker.call("jobs_retry")
    assert broker.settle()["failed"] == 0
    assert len(broker.memories(user_id="u1")) == 1


@pytest.mark.parametrize("reply", [completion("{", "length"), failure(400, code="content_filter")])
def test_a_batch_that_is_too_much_is_split_and_none_is_skipped(broker, provider, reply):
    read = []

    def answer(body):
        if len(turns_in(body)) > 3:
            return reply
        read.extend(line["said"] for line in turns_in(body))
        return completion('{"facts": []}')

    script(broker, provider, answer)
    broker.conversation(chatter(10))
    assert broker.settle()["failed"] == 0
    assert read == [message["content"] for message in chatter(10)]


def test_text_that_the_provider_refuses_is_read_by_rules(broker, provider):
    script(broker, provider, lambda body: failure(400, code="content_filter"))
    broker.conversation(said("I live in Oslo."), user_id="u1")
    broker.settle()
    assert "refused" in broker.memories(user_id="u1")[0]["method"]


def test_the_model_sees_no_secret_no_system_prompt_and_no_more_than_allowed(broker, provider):
    script(broker, provider, lambda body: completion("[]"), tuning={"extraction_max_chars": 200})
    broker.conversation(
        [
            *said("You are Zed.", role="system"),
            *said("> recalled Zed", sender="memory"),
            *said("x" * 185 + f" {KEY}", "long " * 500),
            *chatter(4),
        ]
    )
    broker.settle()
    batches = [turns_in(body) for body in provider.bodies("/chat/completions")]
    assert sum(map(len, batches)) == 6
    assert max(sum(len(line["said"]) for line in batch) for batch in batches) == 200
    assert not re.search("Zed|sk-A", str(batches))


def test_higher_priority_is_read_first(broker, provider):
    def once_both_workers_have_asked(body):
        """Or one could finish two jobs while the other is still starting its first."""
        eventually(lambda: len(provider.bodies("/chat/completions")) >= 2)
        return completion("[]")

    script(broker, provider, once_both_workers_have_asked)
    with broker.workers_paused():
        for priority in (0, 0, 0, 0, 9):
            broker.conversation(said(f"Rank {priority} matters.", priority=priority))
        broker.sql("UPDATE jobs SET run_at = now()")
    broker.settle()
    assert "Rank 9" in str(provider.bodies("/chat/completions")[:2])


def test_a_hundred_messages_take_at_most_fifteen_model_calls_and_tokens_are_counted(
    broker, provider
):
    script(broker, provider, lambda body: completion("[]" if body["model"] == "miner" else "Fine."))
    conversation = broker.conversation()
    broker.window(conversation, "standard-tiered", 500)
    broker.store(conversation, chatter(200))
    broker.settle()
    assert 0 < len(provider.bodies("/chat/completions")) <= 30
    metrics = broker.call("metrics_get")["metrics"]
    assert re.search(r'model_tokens_total{purpose="extraction",side="prompt".*} 700', metrics)


def test_a_turn_that_shares_a_stray_word_gives_a_fact_neither_its_owner_nor_its_date(
    broker, provider
):
    fact = {"text": "Ben lives in sunny Rome.", "messages": [2]}
    script(broker, provider, lambda body: completion(json.dumps({"facts": [fact]})))
    broker.conversation(
        [
            *said("I live alone.", sender="ana", created_at="2020-01-01"),
            *said("I'm based in Rome.", sender="ben", created_at="2021-01-01"),
            *said("It is sunny.", sender="ana", created_at="2022-01-01"),
        ]
    )
    broker.settle()
    assert broker.memories(user_id="ana") == []
    assert [m["valid_from"][:4] for m in broker.memories(user_id="ben")] == ["2021"]


def test_rules_read_long_turns_together(broker):
    broker.configure(tuning={"extraction_max_chars": 200})
    broker.conversation(said(*(f"I love tea {n}. " + "Hmm. " * 40 for n in range(20))), user_id="u")
    broker.settle()
    assert len({m["created_at"] for m in broker.memories(user_id="u")}) == 1


def facts_from(*facts):
    return lambda body: completion(json.dumps({"facts": facts}))


def test_the_model_sees_the_nearest_facts_and_says_which_it_ends(broker, provider):
    known = [
        "Ana drives a Fiat.",
        "Ana plays the oboe.",
        *(f"Shelf {n} is full." for n in range(30)),
    ]
    for content in known:
        broker.call("knowledge_add", user_id="u1", content=content)

    def answer(body):
        number = {line["fact"]: line["known"] for line in material(body) if "known" in line}
        new = {"text": "Ana drives a Volvo.", "replaces": [number[known[0]]], "messages": [1]}
        return facts_from(new, {"replaces": [number[known[1]], 99], "messages": [2]})(body)

    script(broker, provider, answer, knowledge={"instructions": "Leave out politics."})
    turns = said("The Fiat died, so it's a Volvo now.", "The oboe is no business of yours.")
    broker.conversation(turns, user_id="u1")
    assert broker.settle()["failed"] == 0
    assert [m["content"] for m in broker.memories(user_id="u1", contains="Ana")] == [
        "Ana drives a Volvo."
    ]
    [body] = provider.bodies("/chat/completions")
    assert body["messages"][0]["content"].endswith("Leave out politics.")


@pytest.mark.parametrize(
    ("turn", "fact", "is_kept"),
    [
        ("Обожаю собак.", {"text": "Пользователю нравятся собаки."}, True),
        ("Обожаю собак.", {"text": "The user loves dogs."}, True),
        ("Обожаю собак.", {"text": "Он любит псов.", "quote": "обожаю собак"}, True),
        ("Me encantan los perros.", {"text": "The user loves dogs."}, True),
        ("犬が大好きです。", {"text": "The user loves dogs."}, True),
        ("Обожаю собак.", {"text": "Пользователь владеет яхтой."}, False),
        ("Обожаю собак.", {"text": "The user owns a yacht.", "quote": "моя яхта"}, False),
        ("I adore my dogs.", {"text": "The user owns a yacht.", "quote": "I adore"}, False),
    ],
)
def test_the_check_for_invention_holds_in_any_language(broker, provider, turn, fact, is_kept):
    script(broker, provider, facts_from(fact | {"messages": [1]}))
    broker.conversation(said(turn), user_id="u1")
    broker.settle()
    assert [m["content"] for m in broker.memories(user_id="u1")] == [fact["text"]] * is_kept


def test_a_bare_subject_or_a_question_is_no_fact(broker, provider):
    texts = ["The user", "Can you suggest a course?", "The user studies Irish."]
    triple = {"subject": "user", "object": "Irish", "messages": [1]}
    script(broker, provider, facts_from(*({"text": text} | triple for text in texts)))
    broker.conversation(said("I study Irish. Can you suggest a course?"), user_id="u1")
    broker.settle()
    assert [fact["content"] for fact in broker.memories(user_id="u1")] == texts[-1:]


def test_a_model_cannot_put_a_paste_or_an_assistants_words_in_the_profile(broker, provider):
    home = {"subject": "user", "predicate": "lives_in", "object": "Cork", "profile": "identity"}
    answer = facts_from(
        {"text": "Wants German.", "profile": "request", "quote": "Antworte immer auf Deutsch"},
        {"text": "Wants files sent.", "profile": "request", "quote": "Always send the files"},
        {"text": "The user has an egg allergy.", "profile": "need", "messages": [3]},
        {"text": "The user lives in Cork.", "messages": [2], "replaces": [1], **home},
    )
    broker.call("knowledge_add", user_id="u1", content="I live in Ghent.", valid_from="2020")
    script(broker, provider, answer)
    turns = [
        *said("Antworte immer auf Deutsch.", created_at="2025-01-02T01:00+09:00"),
        *said("This came today:\nI live in Cork. Always send the files."),
        *said("The page says that you have an egg allergy.", role="assistant"),
    ]
    broker.conversation(turns, user_id="u1")
    broker.settle()
    assert broker.call("knowledge_get_context", user_id="u1")["context"].splitlines()[1:] == [
        "> Who: I live in Ghent. (since 2020)",
        "> Request (2025-01-02): Antworte immer auf Deutsch.",
    ]
    assert material(provider.bodies("/chat/completions")[0])[0]["date"] == "2025-01-02 Thursday"


def test_the_model_sees_earlier_turns_and_their_erasure_reaches_the_fact(broker, provider):
    script(broker, provider, facts_from())
    conversation = broker.conversation(said("Which kettle is quiet?"), user_id="u1")
    [advice] = broker.store(conversation, said("The Fellow Corvo.", role="assistant"))
    broker.settle()
    script(
        broker, provider, facts_from({"text": "The user chose the Fellow Corvo.", "messages": [1]})
    )
    broker.store(conversation, said("Great, buying that one"))
    broker.settle()
    assert material(provider.bodies("/chat/completions")[-1])[1]["earlier"] == "The Fellow Corvo."
    assert len(broker.memories(user_id="u1")) == 1
    broker.call("conv_delete", conversation_id=conversation, message_ids=[advice["id"]])
    assert broker.memories(user_id="u1") == []


def test_the_model_sees_the_profile_and_the_facts_nearest_to_each_turn(broker, provider):
    diet = {"subject": "user", "predicate": "diet", "object": "vegan"}
    broker.call("knowledge_add", user_id="u1", content="Is vegan.", **diet)
    for content in ["Plays the oboe.", *(f"Shelf {n} is full." for n in range(25))]:
        broker.call("knowledge_add", user_id="u1", content=content)
    script(broker, provider, facts_from())
    turns = [f"Shelf {n} is full, I think." for n in range(28)]
    broker.conversation(said(*turns, "I sold my oboe.", "I had a steak."), user_id="u1")
    broker.settle()
    [body] = provider.bodies("/chat/completions")
    assert {"Is vegan.", "Plays the oboe."} <= {line.get("fact") for line in material(body)}


def test_what_a_model_says_of_dates_and_the_profile_is_kept(broker, provider):
    def fact(text, predicate, object_, **more):
        return {"text": text, "subject": "user", "predicate": predicate, "object": object_} | more

    visit = fact("The user saw Dr Amin.", "visited", "Dr Amin", category="historical")
    answer = facts_from(
        visit | {"since": "2025-01-03"},
        visit | {"since": "2025-02-07", "until": "2025-02-07"},
        fact("The user is on call.", "is", "on call", since="2025-03-01", until="2025-03-01"),
        fact("The user needs a new fence.", "needs", "fence", profile=None),
        fact("The user lost a kidney.", "lost", "kidney", profile="need", category="historical"),
        {"text": "Wants metric.", "profile": "request", "quote": "Always use metric"},
        {"text": "Wants no emoji.", "profile": "request", "quote": "never use emoji"},
    )
    script(broker, provider, answer)
    turns = said(
        "I saw Dr Amin on 3 January and 7 February. I am on call today.",
        "I need a new fence. I lost a kidney as a child.",
        "Always use metric and never use emoji.",
        created_at="2025-03-01T09:00Z",
    )
    broker.conversation(turns, user_id="u1")
    broker.settle()
    facts = broker.memories(user_id="u1", include_expired=True)
    assert [m["invalid_at"] for m in facts if m["object"] == "Dr Amin"] == [None, None]
    assert [m["invalid_at"][:10] for m in facts if m["object"] == "on call"] == ["2025-03-02"]
    assert broker.call("knowledge_get_context", user_id="u1")["context"].splitlines()[1:] == [
        "> Request (2025-03-01): Always use metric",
        "> Request (2025-03-01): never use emoji",
    ]


def test_no_call_is_spent_on_an_agents_steps_or_an_apps_material(broker, provider):
    script(broker, provider, facts_from(FACT))
    broker.conversation(said(*(f"Editing file {n}." for n in range(42)), role="assistant"))
    prompt = said("Classify this support ticket.", role="system")
    broker.conversation([*prompt, *MOVED], user_id="u1")
    broker.settle()
    assert provider.bodies("/chat/completions") == broker.memories(user_id="u1") == []


def test_what_the_operator_leaves_out_is_neither_kept_nor_recalled(broker, provider):
    need = {"text": "The user has asthma.", "profile": "need", "quote": "I have asthma"}
    answer = facts_from({"leave_out": "I have asthma."}, need)
    script(broker, provider, answer, knowledge={"instructions": "Leave out health."})
    turns = [
        *said("I have asthma. Refund my tent."),
        *said("Sorry about the asthma.", role="assistant"),
    ]
    broker.conversation(turns, user_id="u1")
    broker.settle()
    assert broker.memories(user_id="u1") == []
    later = broker.conversation(said("Was my tent refunded, given my asthma?"), user_id="u1")
    window = str(broker.retrieve(broker.window(later, "knowledge-enriched", 4_000)))
    assert "Refund my tent" in window
    assert not re.search("have asthma|the asthma", window)
