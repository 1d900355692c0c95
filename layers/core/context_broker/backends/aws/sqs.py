"""Announcing jobs on SQS."""

import hashlib
import logging
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from pydantic import TypeAdapter

from context_broker.backends.aws.clients import calling
from context_broker.core.capability import Catalog
from context_broker.core.errors import Unavailable
from context_broker.db.database import as_json
from context_broker.jobs.kinds import JobRef

log = logging.getLogger(__name__)

# SQS's own limits.
BATCH = 10
LONGEST_DELAY_SECONDS = 900


class SqsQueue:
    # Its workers take nothing from a request, and a job that was put off would miss its message.
    pause_for_a_message = 0.0

    def __init__(self, catalog: Catalog, urls: Mapping[str, str]) -> None:
        self._catalog = catalog
        self._urls = urls

    def announce(self, refs: Sequence[JobRef]) -> None:
        by_queue = defaultdict(list)
        for ref in refs:
            if kind := self._catalog.jobs.get(ref.kind):  # Newer code may have added a kind.
                by_queue[self._urls[kind.queue]].append(ref)
        try:
            with calling("sqs") as sqs:
                for url, waiting in by_queue.items():
                    for start in range(0, len(waiting), BATCH):
                        entries = [
                            _entry(*each) for each in enumerate(waiting[start : start + BATCH])
                        ]
                        if sqs.send_message_batch(QueueUrl=url, Entries=entries).get("Failed"):
                            log.warning("SQS refused some jobs. The sweep will send them.")
        except Unavailable:
            log.warning("Some jobs were not announced. The sweep will send them.")


def _entry(place: int, ref: JobRef) -> dict[str, Any]:
    return {
        "Id": str(place),
        "MessageBody": as_json(asdict(ref)),
        "DelaySeconds": min(math.ceil(ref.delay_seconds), LONGEST_DELAY_SECONDS),
        # On a standard queue, a group only makes delivery fair across tenants.
        "MessageGroupId": hashlib.sha256(ref.tenant.encode()).hexdigest()[:32],
    }


def read_ref(body: str) -> JobRef:
    return TypeAdapter(JobRef).validate_json(body)
