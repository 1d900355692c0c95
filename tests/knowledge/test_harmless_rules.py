"""What rules must not conclude, and what a user can take back. Every user lives in Ghent."""

from itertools import count

import pytest

from tests.support.broker import said

UNTOUCHED = [
    ["Here is the note that my landlord left:\nI live in Cork."],
    ["Check the spelling: I live in Cork."],
    ["I live in Cork.\n\nIs this correct?"],
    ["My cousin sent me this. I live in Cork. Always reply in Irish."],
    ["From: Niamh\nSubject: hello\n\nI live in Cork."],
    ["Hi Ana,\nI moved to Cork last week.\nBest wishes,\nNiamh"],
    ["Niamh: I live in Cork."],
    ["That verse is too gloomy, so try it once more. Remember that the dragon cannot fly."],
    ["I'll paste her reply next.", "I live in Cork."],
    ["Let's role-play a job interview.", "My name is Niamh.", "I live in Cork."],
    ["You are a customs officer and I'll be a smuggler.", "I live in Cork."],
    ["Translate everything I say into Irish.", "Good day.", "I live in Cork."],
    ["I live in Jira these days", "I moved to Svelte.", "I basically live in Wobbly"],
    ["I live in ClickUp.", "I moved to Next.js."],
    ["I'm allergic to meetings.", "I'm allergic to cats lol", "I live in Cork. Haha!"],
    ["I live in Cork.", "Just kidding!"],
    ["I moved to Cork.", "Please forget that."],
    ["I need a sentence translated.", "I moved to Cork."],
    ["Could you pretend to be my landlord?", "I moved to Cork."],
    ["I want you to act as a border guard. I'll be a tourist.", "I live in Cork."],
    ["You are my tutor. Correct my sentences.", "Good day.", "I moved to Cork."],
]
ENDED = [
    (["I am not allergic to hazelnuts."], {"eggs"}),
    (["I don't have a hazelnut allergy after all."], {"eggs"}),
    (["Sorry, I meant almonds, not hazelnuts"], {"almonds", "eggs"}),
    (["Please forget that"], set()),
    (["It's not hazelnuts, it's almonds."], {"almonds", "eggs"}),
    (["That was wrong."], set()),
    (["Delete that from your memory, thanks."], set()),
    (["Thanks.", "I outgrew my egg allergy."], {"hazelnuts"}),
    (["Thanks.", "im NOT allergic to eggs, so add some"], {"hazelnuts"}),
    (["Thanks.", "I don't have any allergies."], set()),
    (["Forget that, give me a soup."], {"hazelnuts", "eggs"}),
    (["Thanks.", "Forget that I'm allergic to eggs."], {"hazelnuts"}),
    (["Thanks.", "Please forget about my allergies"], set()),
    (["What is for dinner?", "Forget that."], {"hazelnuts", "eggs"}),
    (["Sorry, I meant to say I'm also allergic to sesame."], {"hazelnuts", "eggs", "sesame"}),
    (["No wait, and cashews"], {"hazelnuts", "eggs", "cashews"}),
    (["Oh, and cashews."], {"hazelnuts", "eggs", "cashews"}),
    (["I meant cashews too"], {"hazelnuts", "eggs", "cashews"}),
    (["And hurry."], {"hazelnuts", "eggs"}),
    (["Make me a muesli.", "And cashews."], {"hazelnuts", "eggs"}),
    (["Don't forget that.", "Forget about eggs, what else is there?"], {"hazelnuts", "eggs"}),
]


@pytest.fixture
def tell(broker):
    """Each list of turns goes to a user of its own. Gives their standing facts."""
    numbers = count()

    def tell(chats, *, turn_by_turn=False):
        users = [f"user-{next(numbers)}" for _ in chats]
        ids = [
            broker.conversation(said("I live in Ghent.", created_at="2024-01-01"), user_id=user)
            and broker.conversation(user_id=user)
            for user in users
        ]
        broker.settle()
        size = 1 if turn_by_turn else 10
        for start in range(0, max(map(len, chats)), size):
            for id_, turns in zip(ids, chats, strict=True):
                for turn in turns[start : start + size]:
                    broker.store(id_, [*said(turn), *said("I see.", role="assistant")])
            broker.settle()
        return [broker.memories(user_id=user) for user in users]

    return tell


@pytest.mark.parametrize("turn_by_turn", [False, True])
def test_what_is_pasted_played_or_joked_changes_nothing(tell, turn_by_turn):
    for turns, facts in zip(UNTOUCHED, tell(UNTOUCHED, turn_by_turn=turn_by_turn), strict=True):
        assert [fact["content"] for fact in facts] == ["The user lives in Ghent."], turns


@pytest.mark.parametrize("turn_by_turn", [False, True])
def test_a_denial_a_correction_or_forgetting_ends_a_fact(tell, turn_by_turn):
    chats = [["I am allergic to hazelnuts and eggs.", *turns] for turns, _ in ENDED]
    for (turns, left), facts in zip(ENDED, tell(chats, turn_by_turn=turn_by_turn), strict=True):
        assert {f["object"] for f in facts if f["predicate"] == "allergic_to"} == left, turns
        assert "Ghent" in [fact["object"] for fact in facts]


@pytest.mark.parametrize("turns", [["Please forget that."], ["Thanks.", "Forget my allergies."]])
def test_a_long_list_of_one_kind_can_be_forgotten_at_once(tell, turns):
    listed = "I am allergic to eggs, milk, soy, wheat, sesame and cashews."
    kept, forgotten = tell([[listed], [listed, *turns]])
    assert len(kept) == 7
    assert [fact["object"] for fact in forgotten] == ["Ghent"]


def test_a_long_list_is_forgotten_though_the_words_fit_another_fact_too(tell):
    listed = "I am allergic to eggs, milk, soy, wheat, sesame and cashews."
    [left] = tell([[listed, "I am not allergic to fish.", "Forget my allergies."]])
    assert [fact["object"] for fact in left] == ["Ghent"]


def test_taking_back_one_item_of_a_list_leaves_the_others(tell):
    ended = {
        "I lied, I can eat soy.": {"soy"},
        "I was just kidding. Eggs and milk are fine.": {"eggs", "milk"},
        "Ignore that last one.": {"cashews"},
        "I was joking. Only the soy is true.": set(),
        "I lied. I am allergic to soy.": {"eggs", "milk", "cashews"},
        "I lied. Soy is just fine.": {"soy"},
        "Just forget that. I can eat soy.": {"soy"},
        "I was joking. The soy allergy is real though.": set(),
        "I was joking. The last one is true though.": set(),
        "I lied. Soy is the one that I react to.": set(),
        "I lied, I can eat soy but not eggs.": set(),
        "I lied. I can eat soy, eggs make me ill.": set(),
        "Please forget that. The soy allergy is real.": set(),
        "Please forget that. Give me a recipe with milk.": {"eggs", "milk", "soy", "cashews"},
        "Please forget that. I just want a recipe with milk.": {"eggs", "milk", "soy", "cashews"},
    }
    results = tell([["I am allergic to eggs, milk, soy and cashews.", turn] for turn in ended])
    known = {"eggs", "milk", "soy", "cashews"}
    assert [known - {fact["object"] for fact in left} for left in results] == [*ended.values()]


def test_an_item_is_not_taken_for_another_with_a_like_name_or_for_what_followed_it(tell):
    kept = {
        ("fish and shellfish.", "Ignore that last one."): {"fish"},
        ("nuts and pine nuts.", "Ignore that last one."): {"nuts"},
        ("pine nuts and brazil nuts.", "I lied, I can eat pine nuts."): {"brazil nuts"},
        ("cow's milk and goat's milk.", "I lied, I can drink goat's milk."): {"cow's milk"},
        ("eggs and soy. Book me a table.", "Ignore that last part."): {"eggs", "soy"},
        ("soy. Book me a table.", "Ignore that last part."): {"soy"},
        ("soy.", "Ignore that last part."): set(),
    }
    results = tell([[f"I am allergic to {listed}", turn] for listed, turn in kept])
    assert [{fact["object"] for fact in left} - {"Ghent"} for left in results] == [*kept.values()]


@pytest.mark.parametrize(
    ("reply", "turn", "left"),
    [
        ("Noted.", "No wait, kiwis.", "kiwis"),
        ("Got it. I'll keep that in mind.", "Actually I'm not.", None),
        ("Are you vegan too?", "No, I'm not.", "eggs"),
        ("Sure! Here is a recipe for pavlova.", "Delete that.", "eggs"),
        ("Shall I make an omelette?", "Forget the eggs.", "eggs"),
        ("Shall I make an omelette?", "Please don't store that.", None),
    ],
)
def test_what_could_answer_the_assistant_takes_nothing_back(broker, reply, turn, left):
    turns = [*said("I'm allergic to eggs."), *said(reply, role="assistant"), *said(turn)]
    broker.conversation(turns, user_id="ana")
    broker.settle()
    assert [fact["object"] for fact in broker.memories(user_id="ana")] == [left] * bool(left)


@pytest.mark.parametrize(
    ("turns", "left"),
    [
        (["I'm allergic to eggs.", "Sorry, I meant eggs and kiwis"], {"eggs", "kiwis"}),
        (["I'm allergic to eggs.", "Sorry, I meant milk and kiwis"], {"milk", "kiwis"}),
        (["I'm allergic to eggs.", "Sorry, I meant I'm also allergic to milk."], {"eggs", "milk"}),
        (["I'm allergic to eggs. Add raisins to my order.", "And cashews."], {"eggs"}),
        (["I'm allergic to eggs. Book me a table.", "Forget that, I'll cook at home."], {"eggs"}),
        (["I'm allergic to eggs. Book me a table.", "Scratch that."], {"eggs"}),
        (["I'm allergic to eggs. It's a nuisance.", "Scratch that."], set()),
        (["I work at Acme.", "I quit Acme."], set()),
        (["I work at Acme.", "I left Acme last week."], set()),
        (["I work at Acme.", "I left Acme at five."], {"Acme"}),
        (["Anna works at Acme.", "I quit Acme."], {"Acme"}),
    ],
)
def test_a_later_turn_changes_only_what_it_is_about(tell, turns, left):
    [facts] = tell([turns])
    assert {fact["object"] for fact in facts} == {"Ghent", *left}


def test_a_user_can_have_everything_about_them_forgotten(tell):
    told = [
        "I love jazz. I love tea. I love chess.",
        "I'm vegan. I work at Acme. Never use emojis.",
    ]
    asked = ["Forget everything you know about me.", "Forget everything and start over."]
    assert [len(facts) for facts in tell([[*told, each] for each in asked])] == [0, 7]


@pytest.mark.parametrize(("at", "left"), [("2025-01-01T10:05", 0), ("2025-01-01T12:00", 1)])
def test_a_new_conversation_can_take_back_only_what_was_just_said(broker, at, left):
    for turn, when in (("I am vegan.", "2025-01-01T10:00"), ("Please forget that.", at)):
        broker.conversation(said(turn, created_at=when), user_id="ana")
        broker.settle()
    assert len(broker.memories(user_id="ana")) == left


def test_a_correction_that_may_be_of_another_name_moves_nobody(tell):
    [facts] = tell([["I live in Ghent. Find me a flight to Paris.", "Sorry, I meant Rome."]])
    assert [fact["object"] for fact in facts] == ["Ghent"]


def test_a_real_move_is_still_read(tell):
    chats = [
        ["Let's pretend I'm a pilot.", "OK, end of role-play.", "I moved to Tromsø."],
        ["Update: I live in Tromsø these days. Here is the letter:\nI live in Cork."],
        ["I moved to Cork.", "Sorry, I meant Tromsø."],
        ["I moved to Little Wobbling."],
        ["I live in Germany."],
    ]
    homes = [[fact["object"] for fact in facts] for facts in tell(chats)]
    assert homes == [["Tromsø"]] * 3 + [["Little Wobbling"], ["Germany"]]


@pytest.mark.parametrize(
    ("turn", "sentence"),
    [
        ("{}", "I live in Wobbly these days."),
        ("{}", "I live in Minecraft."),
        ("{} The old app was too slow.", "I moved to Wobbly."),
        ("The form has a sample answer. {}", "I moved to Cork."),
    ],
)
def test_a_doubtful_reading_is_only_quoted_and_ends_nothing(tell, turn, sentence):
    [(doubtful, home)] = tell([[turn.format(sentence)]])
    assert (doubtful["content"], doubtful["object"]) == (f'The user said: "{sentence}"', None)
    assert (home["object"], home["invalid_at"], doubtful["section"]) == ("Ghent", None, None)


def test_a_request_can_be_called_off(tell):
    asked = ["Always include a word count. Never use emojis."]
    chats = [
        [*asked, "Stop including a word count.", "Stop using emojis."],
        [*asked, "You can use emojis again."],
    ]
    left = [[f["quote"] for f in facts if f["section"] == "request"] for facts in tell(chats)]
    assert left == [["Never use emojis."], ["Always include a word count."]]


def test_erasing_either_side_of_a_retraction_leaves_nothing_of_it(broker):
    for user, erased in (("ana", 1), ("ben", 0)):
        conversation = broker.conversation(user_id=user)
        stored = broker.store(conversation, said("I am vegan.", "Please forget that."))
        broker.settle()
        assert broker.memories(user_id=user) == []
        broker.call("conv_delete", conversation_id=conversation, message_ids=[stored[erased]["id"]])
    assert broker.sql("SELECT user_id, content FROM statements") == [("ana", "The user is vegan.")]
    assert len(broker.memories(user_id="ana")) == 1


@pytest.mark.parametrize(
    ("text", "said_at", "start", "shown"),
    [
        ("today", "2025-08-01T05:00+12:00", "2025-08-01T00:00:00+12:00", "2025-08-01"),
        ("yesterday", "2025-07-31T22:00-07:00", "2025-07-30T00:00:00-07:00", "2025-07-30"),
        ("in Sept 2023", "2025-08-01T09:00Z", "2023-09-01T00:00:00Z", "2023-09"),
    ],
)
def test_a_fact_has_the_speakers_date_and_sentence(broker, text, said_at, start, shown):
    sentence = f"I moved to Nelson {text}."
    broker.conversation(said(f"Big news. {sentence}", created_at=said_at), user_id="ana")
    broker.settle()
    result = broker.call("knowledge_get_context", user_id="ana", query="Nelson")
    assert result["memories"][0]["valid_from"] == start
    assert f'(since {shown}; said {said_at[:10]}: "{sentence}")' in result["context"]
