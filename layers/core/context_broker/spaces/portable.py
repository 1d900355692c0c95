"""Spaces in a bundle. One user's has none."""

from collections.abc import Sequence

from context_broker.core.caller import SPACE
from context_broker.db.portable import Portable, Record, Target, Time
from context_broker.spaces.membership import SQL
from context_broker.spaces.tools import Members, SpaceName


class SpaceRecord(Record):
    name: SpaceName
    members: Members
    writers: Members
    created_at: Time
    updated_at: Time

    @property
    def user_id(self) -> str:
        return SPACE + self.name


def _spaces(target: Target, given: Sequence[SpaceRecord]) -> None:
    for space in given:
        gone = target.erased_users([*space.members, *space.writers], space.updated_at)
        lists = {
            name: [user for user in getattr(space, name) if user not in gone]
            for name in ("members", "writers")
        }
        target.insert("spaces", [space.model_dump() | lists])


SPACES = Portable("spaces", "spaces", SpaceRecord, SQL["exported"], _spaces)
