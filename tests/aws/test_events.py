"""Changes to memory leaving the AWS wiring: as events on EventBridge, and as edges in Neptune."""

import json
from uuid import uuid4

import boto3
import pytest
from botocore.stub import Stubber

from context_broker.access.calls import call_tool
from context_broker.backends.aws.clients import calling
from context_broker.backends.aws.eventbridge import EventBridgeBus
from context_broker.core.caller import DEPLOYMENT, Caller
from context_broker.core.errors import Unavailable
from context_broker.events.publishing import publish
from context_broker.jobs.kinds import Job
from context_broker.knowledge.graph import sync
from context_broker.knowledge.graph.walk import walk
from tests.support.broker import eventually
from tests.support.graphs import Memory, year
from tests.support.neptune import running_neptune


class Subscriber:
    def __init__(self, **pattern):
        self.bus, self._received = uuid4().hex, []
        self._sqs, bridge = boto3.client("sqs"), boto3.client("events")
        self._url = self._sqs.create_queue(QueueName=self.bus)["QueueUrl"]
        queue = self._sqs.get_queue_attributes(QueueUrl=self._url, AttributeNames=["QueueArn"])
        bridge.create_event_bus(Name=self.bus)
        pattern = json.dumps({"source": ["context-broker"], **pattern})
        bridge.put_rule(Name="all", EventBusName=self.bus, EventPattern=pattern)
        target = {"Id": "queue", "Arn": queue["Attributes"]["QueueArn"]}
        bridge.put_targets(Rule="all", EventBusName=self.bus, Targets=[target])

    def receive(self, count):
        def enough():
            reply = self._sqs.receive_message(QueueUrl=self._url, MaxNumberOfMessages=10)
            self._received += [json.loads(each["Body"]) for each in reply.get("Messages", [])]
            return len(self._received) >= count

        eventually(enough)
        return sorted(self._received, key=lambda event: event["detail"]["cursor"])


def events(count):
    return [{"type": "memory.added", "cursor": n} for n in range(count)]


def test_events_go_in_batches_of_ten_and_all_arrive(emulator):
    subscriber, sizes = Subscriber(), []

    def note(params, **_):
        sizes.append(len(params["Entries"]))

    with calling("events") as bridge:
        bridge.meta.events.register("provide-client-params", note)
        EventBridgeBus(subscriber.bus).publish(events(23))
        bridge.meta.events.unregister("provide-client-params", note)
    assert sizes == [10, 10, 3]
    assert [event["detail"] for event in subscriber.receive(23)] == events(23)


def test_an_entry_that_fails_in_a_call_that_succeeds_raises(emulator):
    with calling("events") as bridge, Stubber(bridge) as stub:
        entries = [{"EventId": "1"}, {"ErrorCode": "ThrottlingException"}]
        stub.add_response("put_events", {"FailedEntryCount": 1, "Entries": entries})
        with pytest.raises(Unavailable, match=r"1 of the events \(ThrottlingException\)"):
            EventBridgeBus("bus").publish(events(2))


def run(handle, kind, services):
    with services.db.connect(DEPLOYMENT) as session:
        [(subject,)] = session.rows(
            "UPDATE jobs SET epoch = 1 WHERE kind = %(kind)s RETURNING subject", {"kind": kind}
        )
    while handle(Job("default", subject, 1, services.db), services):
        pass


def test_a_change_reaches_a_subscriber_to_its_type(wiring, start):
    subscriber = Subscriber(**{"detail-type": ["memory.updated"]})
    services = start(wiring, event_bus=subscriber.bus).services
    Memory(services).link("a", "zanzibar")
    run(publish, "events", services)
    [event] = subscriber.receive(1)
    assert event["detail"].items() >= {"tenant": "default", "user_id": "ada", "cursor": 1}.items()
    assert "zanzibar" not in str(event)


def test_a_subscriber_hears_who_was_erased_and_the_events_then_forget(wiring, start):
    subscriber = Subscriber()
    services = start(wiring, event_bus=subscriber.bus).services
    call_tool(services, "user_erase", {"user_id": "ada"}, Caller("default", "admin"))
    run(publish, "events", services)
    assert subscriber.receive(1)[0]["detail"]["user_id"] == "ada"
    assert services.db.rows(DEPLOYMENT, "SELECT type, user_id FROM events") == [
        ("user.erased", None)
    ]


def test_a_function_that_is_told_of_neptune_feeds_and_walks_it(wiring, start):
    pytest.importorskip("grafeo")
    with running_neptune() as neptune:
        services = start(wiring, graph_endpoint=neptune.url).services
        fact = (ada := Memory(services)).link("a", "b")
        run(sync.sync, "graph", services)
        assert str(fact) in str(neptune.dump())
        assert walk(services, "default", "ada", [ada.entity("a")], [], year(2020)) == (
            {fact: 1},
            [],
        )
