"""What a client trims, edits or sends at once, and what is kept of it."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from context_broker.transfer.bundle import exported
from context_broker.transfer.files import Source
from context_broker.transfer.importer import Importer
from tests.support.broker import call, chatter, said
from tests.support.provider import speak

NAMED = {"headers": {"X-Conversation-Id": "my chat"}}
OF_A_UI = {"headers": {"X-OpenWebUI-Chat-Id": "local:1"}}
OF_CODEX = {"headers": {"thread-id": "0199"}}
OF_A_USER = {"user": "ana"}
QUESTIONS = ["Hi.", "I live in Oslo.", "I love tea.", "Thanks."]
COMPACTED = "Another language model started to solve this problem and produced a summary of it."


@pytest.fixture(autouse=True)
def echo(chat):
    chat.script(lambda body: speak(body, answer_to(body["messages"][-1]["content"])))


def answer_to(question):
    return f"You said this to me, and I took note of it: {question.splitlines()[-1]}"


def exchanges(*questions):
    return [text for question in questions for text in (question, answer_to(question))]


def converse(chat, *texts, history=(), **options):
    for text in texts:
        history = chat.say(history, text, **options)
    return history


def discarded(chat):
    return [text for (text,) in chat.broker.sql("SELECT content FROM messages WHERE discarded")]


@pytest.mark.parametrize("resends", [False, True], ids=["only new turns", "whole history"])
def test_two_turns_at_once_are_both_kept_each_beside_its_own_answer(chat, resends):
    history = converse(chat, "Hi.", **NAMED)[: 2 * resends]
    with chat.answering(lambda: chat.say(history, "One?", **NAMED), answer_to("One?")):
        chat.say(history, "Two?", **NAMED)
    assert (chat.stored(), discarded(chat)) == (exchanges("Hi.", "Two?", "One?"), [])


def test_turns_that_race_into_a_new_conversation_are_all_kept(chat):
    questions, start = [f"Question {n}?" for n in range(6)], threading.Barrier(6)

    def ask(text, name):
        start.wait(60)
        chat.say([], text, headers={"X-Conversation-Id": name})

    with ThreadPoolExecutor(6) as pool:
        for name in "abc":
            list(pool.map(ask, questions, name * 6))
            stored = chat.stored()
            assert sorted(zip(stored[::2], stored[1::2], strict=True)) == [
                (question, answer_to(question)) for question in questions
            ]


def test_results_follow_their_call_when_two_agents_share_a_conversation(chat):
    opening = converse(chat, "Hi.", **NAMED)
    calling = [*opening, *said("Look."), *said(None, role="assistant", tool_calls=[call("a")])]
    reply = speak({}, None)
    reply.body["choices"][0]["message"]["tool_calls"] = [call("a")]
    with chat.answering(lambda: chat.say(opening, "Other?", **NAMED), answer_to("Other?")):
        usual = chat.provider.routes["/chat/completions"]
        chat.provider.routes["/chat/completions"] = lambda body: reply
        chat.create(calling[:-1], **NAMED)
        chat.provider.routes["/chat/completions"] = usual
    chat.create([*calling, *said("Found.", role="tool", tool_call_id="a")], **NAMED)
    assert chat.sent[-2:] == [None, "Found."] and discarded(chat) == []


@pytest.mark.parametrize("naming", [NAMED, OF_A_UI, OF_A_USER], ids=["id", "ui", "user"])
def test_what_a_client_trims_or_summarises_stays_and_is_not_stored_twice(chat, naming):
    options = naming | OF_A_USER
    history = converse(chat, *QUESTIONS, **options)
    history = converse(chat, "Five?", "Six?", history=[*history[:2], *history[-2:]], **options)
    converse(chat, "Seven?", "Eight?", history=[*said("In short: tea."), history[-1]], **options)
    chat.broker.settle()
    assert chat.stored() == exchanges(*QUESTIONS, "Five?", "Six?", "Seven?", "Eight?")
    assert "I live in Oslo." in chat.broker.search("Oslo")
    assert {m["object"] for m in chat.broker.memories(user_id="ana")} == {"Oslo", "tea"}
    assert (len(chat.threads()), discarded(chat)) == (1, [])


@pytest.mark.parametrize("naming", [NAMED, OF_CODEX], ids=["id", "codex"])
@pytest.mark.parametrize("kept", [0, 1, 4])
def test_a_compaction_that_keeps_only_questions_loses_and_doubles_nothing(chat, naming, kept):
    converse(chat, *QUESTIONS, **naming)
    converse(chat, COMPACTED, "Go on.", history=said(*QUESTIONS[:kept]), **naming)
    assert chat.stored() == exchanges(*QUESTIONS, COMPACTED, "Go on.")


def test_a_second_summary_with_the_same_acknowledgement_is_no_edit(chat):
    converse(chat, "Hi.", **NAMED)
    for n in (1, 2):
        summary = [*said(f"Summary {n}."), *said("Understood.", role="assistant")]
        converse(chat, f"After {n}?", f"And {n}?", history=summary, **NAMED)
    assert discarded(chat) == [] and chat.stored()[-4:] == exchanges("After 2?", "And 2?")


@pytest.mark.parametrize("naming", [NAMED, {}], ids=["id", "no id"])
def test_clearing_an_old_result_or_paste_changes_nothing_that_is_stored(chat, naming):
    history = [
        *converse(chat, "Hi.", "Read this: a long paste", **naming),
        *said("Look."),
        *said(None, role="assistant", tool_calls=[call("a")]),
        *said("A long result.", role="tool", tool_call_id="a"),
    ]
    history.append(chat.create(history, **naming).choices[0].message.model_dump())
    before = chat.stored()
    history[2]["content"], history[6]["content"] = "Read this: [cleared]", "[cleared]"
    converse(chat, "More?", "Yet more?", history=history, **naming)
    assert chat.stored() == [*before, *exchanges("More?", "Yet more?")]


def test_a_question_that_is_edited_in_place_is_replaced_and_later_turns_stay(chat):
    options = OF_A_UI | OF_A_USER
    history = converse(chat, *QUESTIONS, **options)
    ids = [message["id"] for message in chat.broker.history(chat.thread)]
    edited = [*history[:2], *said("I live in Rome."), *history[3:]]
    edited = converse(chat, "Five?", history=edited, **options)
    chat.broker.settle()
    assert chat.stored() == [message["content"] for message in edited]
    assert {m["object"] for m in chat.broker.memories(user_id="ana")} == {"Rome", "tea"}

    converse(chat, "Six?", history=[*history, *edited[-2:]], **options)
    assert [message["id"] for message in chat.broker.history(chat.thread)][:8] == ids
    assert discarded(chat) == ["I live in Rome."]


@pytest.mark.parametrize("naming", [OF_A_USER, {}], ids=["user", "no user"])
def test_an_edit_that_two_chats_match_takes_nothing_from_either(chat, naming):
    one, other = (converse(chat, "hi", **naming) for _ in range(2))
    converse(chat, "Boats?", history=other, **naming)
    one = converse(chat, "Cats?", history=one, **naming)
    other = converse(chat, "Ships?", history=other, **naming)
    for history, text in ((one, "Dogs?"), (other, "Sails?"), (one, "Mice?")):
        history[:] = chat.say(history, text, **naming)
        assert chat.stored() == [message["content"] for message in history]
    assert discarded(chat) == []


def test_chats_that_share_example_turns_are_not_edits_of_each_other(chat):
    examples = [*said("2 + 2"), *said("4", role="assistant")]
    for text in ("3 + 3", "4 + 4"):
        chat.say(examples, text)
        assert chat.sent == ["2 + 2", "4", text]
    assert (len(chat.threads()), discarded(chat)) == (2, [])


@pytest.mark.parametrize("naming", [NAMED, {}], ids=["id", "no id"])
def test_with_no_user_the_end_of_another_chat_matches_nothing(chat, naming):
    history = converse(chat, "My diagnosis is private.", **naming)
    history = chat.say([] if naming else history, "thanks", **naming)
    chat.say(history[-2:], "What was I saying?")
    assert chat.sent == [*exchanges("thanks"), "What was I saying?"]


def test_a_client_can_go_on_from_the_second_of_two_overlapping_answers(chat):
    history = converse(chat, "Hi.", **NAMED)
    with chat.answering(lambda: chat.say(history, "Well?", **NAMED), "Second.") as second:
        chat.say(history, "Well?", **NAMED)
    assert (chat.stored(), discarded(chat)) == (exchanges("Hi.", "Well?"), ["Second."])
    chat.say(second.result(), "So?", **NAMED)
    assert chat.stored()[2:5] == ["Well?", "Second.", "So?"]
    assert discarded(chat) == [answer_to("Well?")]


@pytest.mark.parametrize(("naming", "kept"), [(OF_A_UI, 2), (NAMED, 1)], ids=["it", "an earlier"])
def test_an_answer_whose_question_was_edited_meanwhile_is_not_current(chat, naming, kept):
    history = converse(chat, "Hi.", "Two?", **naming)
    with chat.answering(lambda: chat.say(history, "Three?", **naming), "Late."):
        chat.say(history[: 2 * kept], "Instead?", **naming)
    assert chat.stored() == exchanges(*["Hi.", "Two?"][:kept], "Instead?")
    assert "Late." in discarded(chat) and chat.broker.search("Late") == []


def test_a_title_follows_an_edit_of_its_message_unless_somebody_chose_it(chat):
    converse(chat, "My diagnosis is gout.", **OF_A_UI)
    converse(chat, "A recipe, please.", "Thanks.", **OF_A_UI)
    assert [each["title"] for each in chat.threads()] == ["A recipe, please."]
    assert chat.broker.call("conv_search", query="gout")["conversations"] == []
    chat.broker.call("conv_update", conversation_id=chat.thread, title="Dinner")
    converse(chat, "A song, please.", "Thanks.", **OF_A_UI)
    assert [each["title"] for each in chat.threads()] == ["Dinner"]


@pytest.mark.parametrize("naming", [NAMED, OF_A_USER], ids=["id", "user"])
def test_turns_that_an_earlier_release_stored_are_continued_edited_and_restored(chat, naming):
    history = converse(chat, *QUESTIONS, **naming)
    chat.broker.sql("UPDATE messages SET digest = NULL, follows = NULL")
    longer = converse(chat, "Five?", history=history, **naming)
    converse(chat, "Instead?", history=history[:4], **naming)
    assert chat.stored() == exchanges(*QUESTIONS[:2], "Instead?")
    converse(chat, "Six?", history=longer, **naming)
    assert chat.stored() == exchanges(*QUESTIONS, "Five?", "Six?")
    assert sorted(discarded(chat)) == exchanges("Instead?")


def test_a_long_conversation_is_trimmed_and_edited_as_a_short_one_is(chat):
    history = converse(chat, "So?", history=chatter(300), **NAMED)
    history = converse(chat, "One?", "Two?", history=[*history[:2], *history[-2:]], **NAMED)
    converse(chat, "Instead?", history=history[:-2], **NAMED)
    assert chat.stored()[300:] == exchanges("So?", "One?", "Instead?")
    converse(chat, "Early?", history=chatter(4), **NAMED)
    assert chat.stored()[4:] == exchanges("Early?")
    [conversation] = chat.threads()
    [(tokens,)] = chat.broker.sql("SELECT sum(tokens) FROM messages WHERE NOT discarded")
    assert (conversation["total_messages"], conversation["total_tokens"]) == (6, tokens)


def test_branches_survive_an_export_and_an_import(chat, tmp_path):
    history = converse(chat, "Hi.", "One?", **NAMED)
    ids = [message["id"] for message in chat.broker.history(chat.thread)]
    converse(chat, "Instead?", history=history[:2], **NAMED)
    records = exported(chat.broker.call, None)
    (bundle := tmp_path / "bundle.jsonl").write_text("".join(f"{json.dumps(r)}\n" for r in records))
    chat.broker.call("conv_delete", conversation_id=chat.thread)
    Importer(chat.broker.call, None, restores_erased=True).run(Source(bundle))
    converse(chat, "Two?", history=history, **NAMED)
    assert [message["id"] for message in chat.broker.history(chat.thread)][:-2] == ids
