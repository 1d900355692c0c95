"""The report of tokens and cost."""

from datetime import date
from typing import Literal, Self
from uuid import UUID

from pydantic import Field, model_validator

from context_broker.access.settings import oversees
from context_broker.core.caller import SPACE, Access, Caller
from context_broker.core.fields import (
    ConversationId,
    Input,
    Moment,
    Name,
    Offset,
    Output,
    Page,
    Until,
)
from context_broker.core.services import Services
from context_broker.core.tool import tool
from context_broker.usage.ledger import SQL

Group = Literal["tenant", "user", "agent", "conversation", "day", "model", "purpose"]
# Two tenants may each have a user of one name.
_COLUMNS = {"user": ["tenant", "user_id"], "conversation": ["tenant", "conversation_id"]}
_BOUNDS = {"date_from": "at >=", "date_to": "at <="}


class GetUsage(Input):
    group_by: list[Group] = Field(
        default_factory=list, max_length=16, description="With none, one row has the total."
    )
    user_id: Name | None = None
    conversation_id: ConversationId | None = None
    message_id: UUID | None = Field(None, description="A proxied reply: the calls of its turn.")
    correlation_id: Name | None = Field(None, description="The calls of one request.")
    date_from: Moment | None = Field(None, description="ISO 8601. Days are in UTC.")
    date_to: Until | None = None
    limit: int = Field(1_000, ge=1, le=10_000)
    offset: Offset = 0

    @model_validator(mode="after")
    def _dates_are_in_order(self) -> Self:
        if self.date_from and self.date_to and self.date_from > self.date_to:
            raise ValueError("date_from: it is after date_to; swap them")
        return self


class UsageRow(Output):
    tenant: str | None = None
    user_id: str | None = None
    agent: str | None = None
    conversation_id: UUID | None = None
    day: date | None = None
    model: str | None = None
    purpose: str | None = None
    requests: int = Field(description="Calls to a model. One turn may take several.")
    input_tokens: int = Field(description="The cache's reads and writes included.")
    cached_input_tokens: int
    cache_write_tokens: int
    output_tokens: int
    memory_tokens: int = Field(description="What memory added, once for each turn.")
    cost: float | None = Field(description="In US dollars. Null if any call has no known price.")
    known_cost: float = Field(description="Of the calls that have a price.")
    unpriced_requests: int
    estimated_requests: int = Field(description="Calls that the provider did not fully count.")


class UsageReport(Page):
    listing = "rows"
    rows: list[UsageRow]


@tool(access=Access.READ, toolsets=["admin"])
def usage_get(request: GetUsage, caller: Caller, services: Services) -> UsageReport:
    """Add up the tokens and cost of calls to models. The operator sees every tenant's."""
    services.usage.save(services)
    wanted = request.model_dump(exclude={"group_by", "limit", "offset"})
    wanted |= {"date_from": request.date_from, "date_to": request.date_to}
    wanted["user_id"] = caller.user_for(request.user_id)
    filters = [f"{_BOUNDS.get(name, f'{name} =')} %({name})s" for name in wanted if wanted[name]]
    if not oversees(services, caller):
        filters.append(f"starts_with(user_id, '{SPACE}') IS NOT TRUE")
    columns = dict.fromkeys(c for group in request.group_by for c in _COLUMNS.get(group, [group]))
    sql = SQL["report"].format(
        columns="".join(f"{column}, " for column in columns),
        filters=" AND ".join(filters) or "true",
        groups=", ".join(columns) or "()",
        days="day," if "day" in columns else "",
    )
    page = {"limit": request.limit + 1, "offset": request.offset}
    with services.db.connect(caller.oversight) as session:
        rows = session.records(UsageRow, sql, wanted | page)
    return UsageReport(rows=rows[: request.limit], has_more=len(rows) > request.limit)
