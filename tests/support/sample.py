"""Invented history for the inspector's tests and its screenshot."""

import json
from datetime import UTC, datetime, timedelta

TRIP = "Cycling the coast in May"
PROMPT = (
    "You are a practical travel planner. Keep answers short, give distances in kilometres and "
    "prices in euros, and check each suggestion against what you know of the traveller."
)
QUESTION = "Where should we eat on the last night, given my allergy?"
# A town, the kilometres to it, an inn, its price, a sight, and what the road is like.
STAGES = [
    ("Ovar", 46, "Casa do Moinho", 62, "the tiled church", "flat boardwalk behind the dunes"),
    ("Aveiro", 41, "Salt Pan Rooms", 78, "the canals", "a quiet road beside the lagoon"),
    ("Mira", 38, "Pinhal Lodge", 55, "the striped beach huts", "packed gravel through pines"),
    ("Figueira", 52, "Hotel Farol", 84, "the lighthouse", "level but for one hard climb"),
    ("Pedrógão", 47, "The Net Loft", 58, "the fishing boats", "a straight, shaded cycle lane"),
    ("Nazaré", 49, "Sítio Guesthouse", 90, "the cliff fort", "rolling, with a steep descent"),
    ("Óbidos", 43, "Wall House", 96, "the town walls", "farm lanes among orchards"),
    ("Peniche", 29, "Cabo Hostel", 48, "the island ferry", "short and open to the wind"),
    ("Ericeira", 61, "Blue Door Inn", 82, "the harbour", "the hilliest of the trip"),
    ("Sintra", 27, "Quinta da Névoa", 105, "the palace gardens", "a long, steady climb"),
    ("Lisbon", 44, "Tram Stop Rooms", 98, "the river front", "downhill, then along the river"),
]
# A title, a user, how many days ago, and an exchange.
CHATS = [
    ("Finding a flat", "maya", 420, "I live in Leeds. I work at Northlight Studio.",
     "Then somewhere along the canal would keep your ride to work short."),
    ("Dinner for six", "maya", 300, "I'm allergic to shellfish. What can I cook for six?",
     "A mushroom and chestnut pie feeds six, and can be made the day before."),
    ("Settling in", "maya", 190, "I moved to Porto. My sister is Ines. I love cycling.",
     "The river path to the sea is a gentle first ride to do together."),
    ("First week at the new job", "maya", 75, "I work at Tidewater Maps. I like grilled sardines.",
     "Congratulations! The market stalls by the docks grill them at noon."),
    ("Why the nightly build is slow", "tom", 6, "I work at Kestrel Labs. Our build takes an hour.",
     "Most of that is fetching dependencies. Cache them by the lock file's hash."),
    ("Sourdough that will not rise", "tom", 3, "I love baking. Why is my loaf flat?",
     "The starter is probably cold. Feed it twice, and keep it near 25 degrees."),
]  # fmt: skip
PRICES = {"*": {"input": 3, "output": 15}}
HANDBOOK = """# Staff handbook

## Laptops

Laptops are replaced every three years. Ask the help desk for a charger.

## Parental leave

Each parent gets 120 days of paid parental leave, to be taken before the child is two.

## Expenses

Send receipts within a month. Trains are booked in second class.
"""


def _dated(turns, days_ago):
    start = datetime.now(UTC) - timedelta(days=days_ago)
    return [
        {"role": role, "content": text, "created_at": (start + timedelta(minutes=n)).isoformat()}
        for n, (role, text) in enumerate(turns)
    ]


def _trip():
    yield "system", PROMPT
    yield "user", "Help me plan a ride from Porto to Lisbon with Ines, starting on 4 May."
    yield "assistant", "Eleven days along the coast keeps most stages under 55 km."
    for day, (town, km, inn, price, sight, road) in enumerate(STAGES, 1):
        yield "user", f"What does day {day} look like?"
        yield (
            "assistant",
            f"Day {day} is {km} km to {town}. The way is {road}, so allow {km // 14 + 1} hours "
            f"with stops. Leave by nine and you will have the afternoon for {sight}.",
        )
        yield "user", f"Good. Where can we sleep in {town} with the bikes indoors?"
        yield (
            "assistant",
            f"{inn} has a twin room for {price} euros with breakfast, and a locked store for "
            f"bicycles. I have pencilled it in for {day + 3} May.",
        )
    yield "user", QUESTION


def _lessons(client):
    decisions = [
        ("Book a train with bicycles", "Reserve the bicycle spaces first", [True] * 3),
        ("Plan a day's ride", "Trust the map's estimate of time", [False] * 2),
    ]
    for intent, action, outcomes in decisions:
        trace = client.call(
            "trace_record", intent=intent, action=action, justification="It decides the rest"
        )
        for success in outcomes:
            client.call("trace_validate", trace_id=trace["id"], success=success)
    client.call("trace_consolidate")
    skill = {"name": "packing-list", "description": "Packing for a tour by bicycle"}
    client.call("guidance_put", kind="skill", body="Weigh both panniers.", **skill)


def agent_run(calls):
    """A task, then calls that each read a file of some hundreds of tokens."""
    yield {"role": "user", "content": "Find out why the nightly build is slow. Change nothing."}
    for n in range(calls):
        path = f"logs/stage_{n}.log"
        lines = [f"{path}: task {n}.{k} took {(n * 37 + k * 11) % 90} s" for k in range(12 + n % 9)]
        made = {"name": "read_file", "arguments": json.dumps({"path": path})}
        yield {
            "role": "assistant",
            "tool_calls": [{"id": f"call_{n}", "type": "function", "function": made}],
        }
        yield {"role": "tool", "tool_call_id": f"call_{n}", "content": "\n".join(lines)}


def plant_sample(client):
    """Gives the id of the long conversation."""
    for title, user, days_ago, question, answer in CHATS:
        messages = _dated([("user", question), ("assistant", answer)], days_ago)
        client.conversation(
            messages, title=title, user_id=user, created_at=messages[0]["created_at"]
        )
    trip = client.conversation(_dated(_trip(), 1), title=TRIP, user_id="maya")
    window = {"participant_id": "planner", "build_type": "knowledge-enriched", "max_tokens": 1_000}
    client.call("conv_create_context_window", conversation_id=trip, **window)
    _lessons(client)
    client.settle(120)
    return trip
