"""The guidance that bears on a task, by its words, its meaning and its open files."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain, zip_longest

from context_broker.core.services import Services
from context_broker.core.text import one_line
from context_broker.db.database import Session
from context_broker.lessons import globs, guidance
from context_broker.lessons.guidance import GUIDANCE, SQL, Guidance
from context_broker.lessons.lifecycle import bundle_name
from context_broker.lessons.search import bears_on, ranked
from context_broker.lessons.settings import LessonSettings
from context_broker.lessons.visibility import Visibility
from context_broker.search.corpus import Hit, Vectors
from context_broker.search.query import prepared
from context_broker.search.terms import terms

# More are ranked than are wanted, since some prove to be about something else.
EXTRA_DEPTH = 20
# Of those that share a folder, a name or an extension with an open file.
MOST_GLOB_SETS = 2_000


def select(
    services: Services,
    visibility: Visibility,
    task: str,
    files: Sequence[str],
    limits: Mapping[str, int],
    vectors: Vectors,
) -> tuple[dict[str, list[Guidance]], list[str]]:
    """Best first for each kind that was asked for, and warnings."""
    where = visibility.parameters
    with services.db.connect(visibility.scope) as session:
        stocked = GUIDANCE.sizes(session, list(limits))
    wanted = {kind: size for kind, size in stocked.items() if limits.get(kind) and size.passages}
    found: list[Guidance] = []
    warnings: list[str] = []
    short = wanted
    while short:
        depth = sum(limits[kind] for kind in short) + EXTRA_DEPTH
        ranking = ranked(
            services, visibility, short.values(), SQL["is_visible"], task, depth, vectors
        )
        warnings += ranking.warnings
        found += (related := _related(services, visibility, task, ranking.hits))
        # If related items filled the ranking, they may have crowded out another kind's.
        kinds: list[str] = [item.kind for item in related]
        starved = {kind: size for kind, size in short.items() if kinds.count(kind) < limits[kind]}
        is_crowded = len(related) > depth - EXTRA_DEPTH and len(ranking.hits) == depth
        short = starved if is_crowded and len(starved) < len(short) else {}

    with services.db.connect(visibility.scope) as session:
        rules = (item for item in found if item.kind == "rule" and item.trace_id)
        if "skill" in wanted and (
            names := [bundle_name(tag) for rule in rules for tag in rule.tags]
        ):
            found += session.records(Guidance, SQL["bundles_of"], where | {"names": names})
        filed = (
            _for_files(session, visibility, files, max(limits.values())) if files and wanted else []
        )
        by_kind = {kind: _best(found, filed, kind, files)[:limit] for kind, limit in limits.items()}
        return _own_versions(session, visibility, by_kind), list(dict.fromkeys(warnings))


def _related(
    services: Services, visibility: Visibility, task: str, hits: Sequence[Hit]
) -> list[Guidance]:
    """What was learnt for one intent goes together, so that a warning brings its remedy."""
    settings = LessonSettings.of(services)
    asked, floor = set(terms(prepared(task, settings))), settings.lessons.least_similarity
    near = {(hit.collection, hit.position): hit for hit in hits if hit.relates(floor / 2)}
    with services.db.connect(visibility.scope) as session:
        items = guidance.at(session, list(near))
    fitting = {
        item.id: item.task
        for item in items
        if bears_on(asked, near[item.collection, item.position], item.text, item.labels, floor)
    }
    tasks = set(filter(None, fitting.values()))
    return [item for item in items if item.id in fitting or item.task in tasks]


def _for_files(
    session: Session, visibility: Visibility, files: Sequence[str], most: int
) -> list[Guidance]:
    asked = {"keys": globs.keys_of(files), "each": most, "limit": MOST_GLOB_SETS}
    places: defaultdict[int, list[int]] = defaultdict(list)
    for patterns, collection, positions in session.rows(
        SQL["by_globs"], visibility.parameters | asked
    ):
        if len(places[collection]) < most and globs.match(patterns, files):
            places[collection] += positions
    return guidance.at(session, [(id_, each) for id_ in places for each in places[id_]])


def _best(
    related: Sequence[Guidance], filed: Sequence[Guidance], kind: str, files: Sequence[str]
) -> list[Guidance]:
    """What fits the words and what fits the files take turns. A rule for other files is out."""
    own = [item for item in related if item.kind == kind]
    matching = [item for item in own if item.globs and globs.match(item.globs, files)]
    by_words = [
        item for item in own if item in matching or not (item.globs and files and kind == "rule")
    ]
    by_files = [*matching, *(item for item in filed if item.kind == kind)]
    distinct: dict[str, Guidance] = {}
    for item in filter(None, chain.from_iterable(zip_longest(by_words, by_files))):
        distinct.setdefault(item.description if item.trace_id else item.name, item)
    return list(distinct.values())


def _own_versions(
    session: Session, visibility: Visibility, by_kind: Mapping[str, list[Guidance]]
) -> dict[str, list[Guidance]]:
    """A name stands for what load_skill would give: the user's, project's or agent's own."""
    given = [item for items in by_kind.values() for item in items if item.origin == "given"]
    asked = {"kinds": [item.kind for item in given], "names": [item.name for item in given]}
    found = (
        session.records(Guidance, SQL["versions"], visibility.parameters | asked) if given else []
    )
    own = {(item.kind, item.name): item for item in found}
    return {
        kind: [own.get((item.kind, item.name), item) for item in items]
        for kind, items in by_kind.items()
    }


def wordings(item: Guidance) -> list[str]:
    """A rule or an anti-pattern on one line: whole, then without its body."""
    named = f"{item.name}: {item.description}" if item.origin == "given" else item.description
    return list(dict.fromkeys(one_line(text) for text in (f"{named} {item.body}", named)))
