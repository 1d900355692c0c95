"""What lives in DynamoDB: leases, and the note that tells the sweep when to look."""

import time
from contextlib import suppress
from uuid import uuid4

from context_broker.backends.aws.clients import calling
from context_broker.core.errors import Unavailable
from context_broker.db.database import as_json

Item = dict[str, dict[str, str]]


class DynamoLocks:
    def __init__(self, table: str) -> None:
        self._table = table

    def acquire(self, tenant: str, name: str, seconds: float) -> str | None:
        token, now = uuid4().hex, {":now": {"N": f"{time.time():.3f}"}}
        # DynamoDB deletes expired items late. The token lets boto3's own retry win.
        is_free = "attribute_not_exists(expires_at) OR expires_at < :now OR #token = :token"
        return token if self._put(_key(tenant, name), token, seconds, is_free, now) else None

    def renew(self, tenant: str, name: str, token: str, seconds: float) -> bool:
        return self._put(_key(tenant, name), token, seconds, "#token = :token", {})

    def _put(self, key: Item, token: str, seconds: float, condition: str, values: Item) -> bool:
        lease = {"token": {"S": token}, "expires_at": {"N": f"{time.time() + seconds:.3f}"}}
        with calling("dynamodb") as dynamodb:
            try:
                dynamodb.put_item(
                    TableName=self._table,
                    Item=key | lease,
                    ConditionExpression=condition,
                    ExpressionAttributeNames={"#token": "token"},
                    ExpressionAttributeValues=values | {":token": {"S": token}},
                )
            except dynamodb.exceptions.ConditionalCheckFailedException:
                return False
        return True

    def release(self, tenant: str, name: str, token: str) -> None:
        with (
            calling("dynamodb") as dynamodb,
            suppress(dynamodb.exceptions.ConditionalCheckFailedException),
        ):
            dynamodb.delete_item(
                TableName=self._table,
                Key=_key(tenant, name),
                ConditionExpression="#token = :token",
                ExpressionAttributeNames={"#token": "token"},
                ExpressionAttributeValues={":token": {"S": token}},
            )


def _key(tenant: str, name: str) -> Item:
    return {"name": {"S": as_json([tenant, name])}}


class Activity:
    """When work was last seen. A sweep that queried an idle database would keep it from pausing."""

    # Long enough for a job to become overdue and be swept, after the last write that is not noted.
    WATCH_SECONDS = 240
    RENEW_SECONDS = 60
    # The sweep also looks this often unasked: for upkeep, failed jobs, and a note that was lost.
    UNASKED_SECONDS = 6 * 3_600

    def __init__(self, table: str) -> None:
        self._where = {"TableName": table, "Key": {"name": {"S": "activity"}}}
        self._noted_at = 0.0
        self._may_have_missed_work = False

    def note_work(self) -> None:
        """Called before a write, so that a crash just after its commit is still swept."""
        if time.time() - self._noted_at > self.RENEW_SECONDS:
            with suppress(Unavailable):
                self._noted_at = self._stamp("worked_at")

    def note_sweep(self) -> None:
        with suppress(Unavailable):  # The next sweep then looks again.
            self._stamp("swept_at")

    def sweep_is_due(self) -> bool:
        """While the table is out of reach no writer can leave a note, so that counts as work."""
        try:
            if self._may_have_missed_work:
                self._stamp("worked_at")
                self._may_have_missed_work = False
            with calling("dynamodb") as dynamodb:
                item = dynamodb.get_item(**self._where, ConsistentRead=True).get("Item", {})
        except Unavailable:
            self._may_have_missed_work = True
            return True
        worked, swept = (float(item.get(at, {"N": 0})["N"]) for at in ("worked_at", "swept_at"))
        return swept < worked + self.WATCH_SECONDS or time.time() - swept > self.UNASKED_SECONDS

    def _stamp(self, attribute: str) -> float:
        now = time.time()
        with calling("dynamodb") as dynamodb:
            dynamodb.update_item(
                **self._where,
                UpdateExpression=f"SET {attribute} = :now",
                ExpressionAttributeValues={":now": {"N": f"{now:.3f}"}},
            )
        return now
