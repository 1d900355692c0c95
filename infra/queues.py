"""The queues that wake workers, and the tables through which functions take turns."""

from aws_cdk import Duration, RemovalPolicy
from aws_cdk import aws_dynamodb as dynamodb
from aws_cdk import aws_sqs as sqs
from constructs import Construct

from context_broker.jobs.kinds import QUEUES
from infra.nag import excuse

# A worker renews its lease while it runs, so it is gone before its successor starts.
WORKER_SECONDS = 240
# AWS advises six timeouts, which leaves Lambda time to retry a batch that it throttled. A crashed
# worker's job does not wait for this: the sweep sends it again once its lease has run out.
VISIBILITY_SECONDS = 6 * WORKER_SECONDS
# A job's own failures are counted in PostgreSQL. These are for messages that no worker can handle.
DELIVERIES = 5


class Queues(Construct):
    """Standard queues: jobs tolerate duplicates and any order, and a group id makes them fair."""

    def __init__(self, scope: Construct, id: str, *, database_pauses: bool) -> None:
        super().__init__(scope, id)
        self.dead_letters = {name: self._queue(f"{name}-dead", None) for name in QUEUES}
        self.live = {
            name: self._queue(name, sqs.DeadLetterQueue(queue=dead, max_receive_count=DELIVERIES))
            for name, dead in self.dead_letters.items()
        }
        self.locks = self._table("Locks")
        self.activity = self._table("Activity") if database_pauses else None

    def _queue(self, id: str, dead_letters: sqs.DeadLetterQueue | None) -> sqs.Queue:
        return sqs.Queue(
            self,
            id,
            dead_letter_queue=dead_letters,
            visibility_timeout=Duration.seconds(VISIBILITY_SECONDS),
            # A dead letter keeps its first timestamp, so its queue must remember for longer.
            retention_period=Duration.days(4 if dead_letters else 14),
            encryption=sqs.QueueEncryption.SQS_MANAGED,
            enforce_ssl=True,
        )

    def _table(self, id: str) -> dynamodb.Table:
        table = dynamodb.Table(
            self,
            id,
            partition_key=dynamodb.Attribute(name="name", type=dynamodb.AttributeType.STRING),
            time_to_live_attribute="expires_at",
            billing_mode=dynamodb.BillingMode.PAY_PER_REQUEST,
            removal_policy=RemovalPolicy.DESTROY,
        )
        excuse(table, "DDB3", "Its items are leases and hints; an old one is not worth restoring.")
        return table
