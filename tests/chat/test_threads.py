import threading
from contextlib import suppress

import openai
import pytest

from tests.support.broker import call, chatter, said
from tests.support.provider import Stream, chunk, completion, failure, speak

NAMINGS = [None, {"X-Conversation-Id": "my chat"}, {"X-OpenWebUI-Chat-Id": "local:1"}]
TITLE_REQUESTS = [
    "### Task:\nGenerate a concise, 3-5 word title.\n<chat_history>I live in Oslo.</chat_history>",
    "Write a concise title for this conversation in the given language. Title in 5 Words or Less. "
    "No Punctuation or Quotation.\nI live in Oslo.",
]


def converse(chat, *texts, **options):
    history = []
    for text in texts:
        history = chat.say(history, text, **options)
    return history


@pytest.mark.parametrize("headers", NAMINGS)
def test_an_edit_or_a_regeneration_is_a_branch_and_its_turns_leave_memory(chat, headers):
    options = {"headers": headers, "user": "ana"}
    history = converse(chat, "hi", "I live in Oslo.", "Thanks.", **options)
    chat.broker.settle()
    assert chat.stored() == [message["content"] for message in history]
    ids = [message["id"] for message in chat.broker.history(chat.thread)]

    chat.say(history[:4], "Thanks.", **options)
    assert chat.sent[-1] == "Thanks." and chat.stored()[-2:] == ["Thanks.", "Reply 4."]
    chat.say(history[:2], "I live in Rome.", **options)
    assert chat.sent == chat.stored()[:-1] == ["hi", "Reply 1.", "I live in Rome."]
    chat.broker.settle()
    assert chat.broker.search("Oslo") == []
    assert [m["object"] for m in chat.broker.memories(user_id="ana", include_expired=True)] == [
        "Rome"
    ]

    chat.say(history, "Back on the first branch.", **options)
    assert [message["id"] for message in chat.broker.history(chat.thread)][:6] == ids
    chat.broker.settle()
    assert chat.broker.search("Oslo") == ["I live in Oslo."]
    assert [m["object"] for m in chat.broker.memories(user_id="ana")] == ["Oslo"]
    assert chat.stored()[:6] == [message["content"] for message in history]
    assert len(chat.threads()) == 1


def test_a_turn_that_returns_from_a_branch_keeps_its_forgotten_sentence_only_in_history(chat):
    options, told = {"headers": NAMINGS[1], "user": "ana"}, "I have gout. I like tea."
    history = converse(chat, "hi", told, **options)
    place = {
        "conversation_id": chat.thread,
        "message_ids": [chat.broker.history(chat.thread)[2]["id"]],
    }
    chat.broker.call("conv_delete", **place, quote="I have gout.")
    chat.say(history[:2], "I like coffee.", **options)
    chat.say(history, "Back on the first branch.", **options)
    assert chat.broker.history(chat.thread)[2]["id"] == place["message_ids"][0]
    assert chat.stored()[2] == told
    assert "gout" not in str(chat.broker.search("gout or tea"))


def test_an_edit_far_back_is_found_and_drops_the_summaries_of_its_branch(chat):
    chat.configure(context=1_500)
    history = chat.say(chatter(200), "So?", headers=NAMINGS[1])
    chat.broker.settle()
    chat.say(history[:4], "Instead.", headers=NAMINGS[1])
    assert chat.sent == [*(message["content"] for message in history[:4]), "Instead."]
    assert (len(chat.threads()), chat.broker.sql("SELECT id FROM summaries")) == (1, [])


def test_chats_that_open_alike_do_not_merge(chat):
    chat.script(lambda body: speak(body, "Hello."))
    greeting = said("How can I help?", role="assistant")
    openings = [
        (chat.say(start, "hi", user=user), user) for user in "aab" for start in ([], greeting)
    ]
    threads = set()
    for n, (history, user) in enumerate(openings):
        chat.say(history, f"Topic {n}.", user=user)
        threads.add(chat.thread)
    assert len(threads) == len(chat.threads()) == 6
    assert {len(chat.stored(thread)) for thread in threads} == {4, 5}


@pytest.mark.parametrize("headers", NAMINGS[:2])
def test_a_client_that_resends_only_its_last_turns_stays_in_one_thread(chat, headers):
    history = []
    for n in range(6):
        history = chat.say(history[-4:], f"Turn {n}.", headers=headers, user="ana")
    assert (len(chat.sent), len(chat.stored()), len(chat.threads())) == (11, 12, 1)


def test_with_an_id_a_client_may_send_only_what_is_new_and_may_repeat_itself(chat):
    thread = chat.broker.conversation([*said("Be terse.", role="system"), *said("Stored.")])
    window = chat.broker.window(thread, "passthrough", 1_000)
    chat.say([], "yes", headers={"X-Context-Window-Id": window})
    chat.say([], "yes", extra_body={"conversation_id": thread})
    assert chat.sent == ["Be terse.", "Stored.", "yes", "Reply 1.", "yes"]
    assert chat.thread == thread and "conversation_id" not in chat.bodies[-1]


def test_turns_that_tools_stored_are_recognised_and_survive(chat):
    headers = {"X-Conversation-Id": chat.broker.conversation(chatter(4))}
    history = chat.say(chatter(4), "One.", headers=headers)
    chat.broker.store(chat.thread, said("A note.", sender="observer"))
    chat.say(history, "Two.", headers=headers)
    assert chat.stored()[4:] == ["One.", "Reply 1.", "A note.", "Two.", "Reply 2."]


def test_a_uis_first_turn_is_edited_by_rewording_it_or_by_going_on_from_another(chat):
    for text in ("I live in Oslo.", "I live in Rome."):
        chat.say([], text, headers=NAMINGS[2])
    assert chat.stored() == ["I live in Rome.", "Reply 2."]
    chat.say(chat.say([], "Something else.", headers=NAMINGS[2]), "And?", headers=NAMINGS[2])
    assert chat.stored() == ["Something else.", "Reply 3.", "And?", "Reply 4."]
    assert chat.broker.search("Oslo Rome") == []


@pytest.mark.parametrize("text", TITLE_REQUESTS)
def test_a_uis_housekeeping_is_answered_and_not_stored(chat, text):
    converse(chat, "Oslo is nice.", headers=NAMINGS[2], user="ana")
    thread = chat.thread
    chat.say([], text, headers=NAMINGS[2], user="ana")
    assert (chat.sent, chat.thread) == ([text], None)
    assert (len(chat.threads()), len(chat.stored(thread))) == (1, 2)


def test_a_header_turns_storing_off_and_memory_is_still_read(chat):
    history = converse(chat, "I live in Oslo.", "Fine.", user="ana")
    chat.broker.settle()
    before = chat.broker.dump()["messages"]
    for earlier in (history, history[:2], []):
        chat.say(earlier, "Where do I live?", user="ana", headers={"X-No-Store": "true"})
        assert "Oslo" in str(chat.sent) and chat.sent[-1].endswith("Where do I live?")
    assert chat.broker.dump()["messages"] == before


@pytest.mark.parametrize(
    "injected",
    [
        "### Task:\nRespond to the user query using the provided context.\n<context>\n"
        "I live in Oslo.\n</context>\n<user_query>\nI love tea.\n</user_query>",
        '<document name="cv">\nI live in Oslo.\n</document>\nI love tea.',
    ],
)
def test_an_injected_document_reaches_the_model_and_is_not_the_users_word(chat, injected):
    history = chat.say([], injected, user="ana")
    assert chat.sent == [injected]
    if injected.startswith("###"):  # Open WebUI resends the turn without its template.
        history[0]["content"] = "I love tea."
    chat.say(history, "Go on.", user="ana")
    chat.broker.settle()
    assert [memory["object"] for memory in chat.broker.memories(user_id="ana")] == ["tea"]
    assert len(chat.threads()) == 1


def test_what_a_person_might_type_is_no_housekeeping(chat):
    converse(chat, "I am allergic to peanuts.", user="ana")
    chat.broker.settle()
    for text in (
        "### Task:\nSort these tags, as in the chat history.",
        "Write a concise title for this conversation.",
        "Give me three follow-up questions about my allergy, based on our conversation.",
    ):
        chat.say([], text, user="ana")
        assert chat.stored()[0] == text and "peanuts" in str(chat.sent)


def test_runs_that_open_alike_are_told_apart_by_their_tool_calls(chat):
    threads = {}
    for call_id in "ab":
        reply = completion(None, "tool_calls")
        reply.body["choices"][0]["message"]["tool_calls"] = [call(call_id, arguments='{"x":1}')]
        chat.script(lambda body, reply=reply: reply)
        chat.say([], "Look it up.")
        threads[call_id] = chat.thread
    chat.script(lambda body: speak(body, "Found."))
    for call_id, thread in threads.items():
        rewritten = said(None, role="assistant", tool_calls=[call(call_id, arguments='{"x": 1}')])
        result = said(call_id, role="tool", tool_call_id=call_id, name="")
        chat.create([*said("Look it up."), *rewritten, *result])
        assert (chat.thread, chat.sent) == (thread, ["Look it up.", None, call_id])


def test_an_image_is_recognised_whatever_the_order_of_its_fields(chat):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    history = chat.say([], [image])
    history[0]["content"] = [dict(reversed(image.items()))]
    chat.say(history, "And?")
    assert (len(chat.stored()), len(chat.threads())) == (4, 1)


def test_a_first_answer_that_was_stopped_early_keeps_its_thread(chat):
    chat.script(lambda body: Stream([chunk(content="Half a")]))
    with pytest.raises(openai.APIError):
        chat.say([], "hi", stream=True)
    chat.script(lambda body: speak(body, "Yes."))
    chat.say([*said("hi"), *said("Half", role="assistant")], "Go on.")
    assert (chat.stored(), len(chat.threads())) == (["hi", "Half", "Go on.", "Yes."], 1)


def test_a_reply_is_stored_before_the_client_sees_its_end(chat):
    chat.configure(llm={"timeout_seconds": 2})
    lingering = Stream([chunk(content="Yes."), chunk("stop"), lambda link: link.recv(1)])
    chat.script(lambda body: lingering)
    with chat.create(said("hi"), stream=True) as stream:
        next(each for each in stream if each.choices[0].finish_reason)
        assert chat.stored() == ["hi", "Yes."]


@pytest.mark.parametrize("breaks", [False, True])
def test_a_retry_that_overlaps_its_request_leaves_one_answer(chat, breaks):
    history = chat.say([], "hi")
    first_may_end, second_may_end = threading.Event(), threading.Event()
    ending = [failure(500).body] if breaks else [chunk("stop")]
    replies = [
        Stream([chunk(content="First."), lambda _: first_may_end.wait(30), *ending]),
        Stream([chunk(content="Second."), lambda _: second_may_end.wait(30), chunk("stop")]),
    ]
    chat.script(lambda body: replies.pop(0))
    first, second = (chat.create([*history, *said("Well?")], stream=True) for _ in range(2))
    first_may_end.set()
    with suppress(openai.APIError):
        list(first)
    second_may_end.set()
    list(second)
    assert chat.stored()[2:] == ["Well?", "Second." if breaks else "First."]
