"""Confining a statement to a scope.

Each table that it reads is replaced by a CTE of the same name, which holds only the scope's rows
and which PostgreSQL inlines. So a read needs to say nothing of its tenant, user or project. A CTE
cannot be changed or locked, so an UPDATE, a DELETE or a lock must say `WHERE IN_SCOPE`, or it is
refused.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Literal

from context_broker.core.caller import EVERY, Scope
from context_broker.db.ownership import OF_TENANTS, InProject

_MARK = "IN_SCOPE"
_TOKEN = re.compile(r"--[^\n]*|/\*.*?\*/|'[^']*'|%\(\w+\)[sb]|\w+|[(),.:]", re.S)
# The patterns below read a statement with these in capitals, and all other words in lower case.
_KEYWORDS = {
    *("AS", "DELETE", "DO", "FOR", "FROM", "INTO", "JOIN", "KEY", "LATERAL", "LIMIT", "MERGE"),
    *("NO", "NOWAIT", "OF", "OR", "ORDER", "RETURNING", "SET", "SHARE", "SKIP", "TRUNCATE"),
    *("UPDATE", "USING", "WHERE", _MARK),
}
_NAMED = r" (\w+)(?: AS)?(?: ([a-z_]\w*))?"
_CHANGE = re.compile(rf"(?:(?<!DO )(?<!FOR )(?<!KEY )\bUPDATE|\bDELETE FROM){_NAMED}")
_FROM = re.compile(rf"(?<!DELETE )\bFROM{_NAMED}")
_READ = re.compile(r"(?<!INTO )(?<![.:] )(?<!UPDATE )(?<!DELETE FROM )(?<!OF )\b\w+\b(?! \.)")
_LOCK = re.compile(r"\bFOR (?:NO )?(?:KEY )?(?:UPDATE|SHARE)\b(?: OF (\w+(?: , \w+)*))?")
_SOURCES = re.compile(r"\bFROM\b.*?\b(?:WHERE|ORDER|LIMIT|FOR)\b")
_GUARDED = re.compile(rf"\bWHERE {_MARK}\b(?!.*\bOR\b)")
_QUALIFIED = re.compile(r"\b(?:public|(?:FROM|JOIN|UPDATE|USING) \w+) \. (\w+)")
_WITH = re.compile(r"\s*WITH\b(\s+RECURSIVE\b)?", re.I)

Users = Literal["every", "one", "none"]


class Unconfined(Exception):
    """A statement could reach rows outside its session's scope. This is a fault in the code."""


def confined(sql: str, scope: Scope) -> str:
    if scope.tenant is EVERY:
        return sql.replace(_MARK, "true")
    users: Users = "every" if scope.user is EVERY else "one" if scope.user else "none"
    return _confined(sql, users, scope.project is not None, bool(scope.spaces))


def _condition(
    table: str, row: str, users: Users, in_project: bool, *, reads: bool, spaces: bool = False
) -> str:
    conditions, owned = [f"{row}.tenant = %(tenant)s"], OF_TENANTS[table]
    if users != "every" and owned.by_user:
        either = [f"{row}.user_id = %(scope_user)s"] if users == "one" else []
        if users == "none" or owned.or_shared:
            either.append(f"{row}.user_id IS NULL")
        if spaces and owned.or_space:
            either.append(f"{row}.user_id = ANY(%(scope_spaces)s::text[])")
        conditions.append(f"({' OR '.join(either)})")
    if in_project and owned.in_project is not InProject.ALL:
        conditions.append(f"({_in_project(table, row, reads=reads)})")
    return " AND ".join(conditions)


def _in_project(table: str, row: str, *, reads: bool) -> str:
    """A project changes only its own rows. It also reads the lessons that are for everyone."""
    owned = OF_TENANTS[table]
    either = [f"{row}.project = %(scope_project)s"] if owned.in_project is InProject.OWN else []
    if reads and owned.or_shared:
        either.append(f"{row}.project IS NULL AND {row}.user_id IS NULL")
    if reads and owned.through_facts:
        either.append(
            "EXISTS (SELECT FROM facts f WHERE f.tenant = %(tenant)s"
            f" AND f.project = %(scope_project)s AND ({owned.through_facts.format(row=row)}))"
        )
    if not either:
        raise Unconfined(f"The rows of {table} have no project, so a project cannot reach them.")
    return " OR ".join(either)


def _levels(sql: str) -> Iterator[tuple[str, int | None]]:
    """The words inside each pair of brackets, with `()` for a nested pair, and its mark's place."""
    stack: list[list[tuple[str, int]]] = [[]]
    for token in _TOKEN.finditer(f"{sql}\n)"):
        if token[0] == "(":
            stack[-1].append(("()", token.start()))
            stack.append([])
        elif token[0] == ")":
            words = stack.pop()
            mark = next((start for word, start in words if word == _MARK), None)
            yield " ".join(word for word, _ in words), mark
        elif (word := token[0].upper()) != "ONLY" and not word.startswith(("--", "/*")):
            plain = "?" if word[0] in "'%" else word if word in _KEYWORDS else word.lower()
            stack[-1].append((plain, token.start()))


def _read(words: str) -> list[str]:
    return [name for name in _READ.findall(words) if name in OF_TENANTS]


def _require_plain(words: str) -> None:
    """Refuses what would go round a CTE, and a lock on one, which PostgreSQL ignores."""
    if OF_TENANTS.keys() & _QUALIFIED.findall(words) or re.search(r"\b(MERGE|TRUNCATE)\b", words):
        raise Unconfined(f"Name a table without its schema, and do not MERGE or TRUNCATE: {words}")
    for lock in _LOCK.finditer(words):
        first, sources = _FROM.search(words), "".join(_SOURCES.findall(words))
        own = first[2] or first[1] if first and first[1] in OF_TENANTS else None
        others = _read(sources)[bool(own) :] or re.search(r"(FROM|JOIN|LATERAL|,) \(\)", sources)
        if others and (own is None or lock[1] != own):
            raise Unconfined(f"Lock only the first table after FROM, and name it with OF: {words}")


@lru_cache(maxsize=2_048)
def _confined(sql: str, users: Users, in_project: bool, spaces: bool) -> str:
    levels, tables = list(_levels(sql)), OF_TENANTS
    read = {name for words, _ in levels for name in _read(words)}
    locked = {m[1] for words, _ in levels if _LOCK.search(words) for m in _FROM.finditer(words)}
    marks = {}
    for words, mark in levels:
        _require_plain(words)
        direct = [m for m in _FROM.finditer(words) if m[1] in locked and m[1] in tables]
        reached = [m for m in _CHANGE.finditer(words) if m[1] in tables] + direct
        is_joined = sum(name in locked for name in _read(words)) > len(direct)
        if is_joined or len(reached) > 1 or (reached and not _GUARDED.search(words)):
            raise Unconfined(f"Begin its WHERE with {_MARK}, and put any OR in brackets: {words}")
        if reached:
            table, alias = reached[0].groups()
            marks[mark or 0] = _condition(table, alias or table, users, in_project, reads=False)
    for start, condition in sorted(marks.items(), reverse=True):
        sql = sql[:start] + condition + sql[start + len(_MARK) :]
    if not (hidden := sorted(read - locked)):
        return sql
    ctes = ", ".join(
        f"{name} AS NOT MATERIALIZED (SELECT * FROM {name} t"
        f" WHERE {_condition(name, 't', users, in_project, reads=True, spaces=spaces)})"
        for name in hidden
    )
    if (opening := _WITH.match(sql)) and opening[1]:  # Each CTE would then read itself.
        raise Unconfined("Put WITH RECURSIVE in a subquery: SELECT * FROM (WITH RECURSIVE ...) r.")
    return f"WITH {ctes}, {sql[opening.end() :]}" if opening else f"WITH {ctes} {sql}"
