"""What there is to look at in a tenant: its users, and the build types."""

from context_broker.core.caller import SPACE, Access, Caller
from context_broker.core.fields import Input, Limit, Offset, Output, Page
from context_broker.core.services import Services
from context_broker.core.tool import tool
from context_broker.db.database import queries
from context_broker.windows.settings import WindowSettings

SQL = queries(__package__, "overview.sql")


class ShowOverview(Input):
    limit: Limit = 100
    offset: Offset = 0


class User(Output):
    user_id: str
    conversations: int
    documents: int


class Overview(Page):
    listing = "users"
    tenant: str
    role: str
    build_types: list[str]
    users: list[User]


@tool(access=Access.ADMIN, toolsets=["admin"], read_only=True)
def overview_get(request: ShowOverview, caller: Caller, services: Services) -> Overview:
    """List the build types, and the users who have anything stored, the latest to talk first."""
    page = {"limit": request.limit + 1, "offset": request.offset, "space": SPACE}
    with services.db.connect(caller.scope) as session:
        users = session.records(User, SQL["users"], page)
    return Overview(
        tenant=caller.tenant,
        role=caller.role,
        build_types=list(WindowSettings.of(services).build_types),
        users=users[: request.limit],
        has_more=len(users) > request.limit,
    )
