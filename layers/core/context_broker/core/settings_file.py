"""From the text of a settings file, and the environment, to checked settings."""

import io
import json
import re
from collections.abc import Mapping
from typing import Any, TypeVar

import yaml
from pydantic import ValidationError

from context_broker.core.errors import InvalidSettings, describe
from context_broker.core.settings import BaseSettings

Model = TypeVar("Model", bound=BaseSettings)

# CONTEXT_BROKER__LLM__MODEL sets llm.model.
ENVIRONMENT_PREFIX = "CONTEXT_BROKER__"

_PASTING_MISTAKES = {
    r"```": "is a Markdown fence; remove it, and the one that pairs with it",
    r" *\t\s*[^#\s]": "is indented with a tab; use spaces",
    r"[\w -]*:?[\xa0\u202f\u3000]": "has a no-break or wide space; type an ordinary one",
}


class _Loader(yaml.SafeLoader):
    """Refuses a repeated key, where YAML would silently keep the last."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    problem = f"'{key.value}' appears twice; merge the two"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


def parse_as(
    model: type[Model], source: bytes | str, environment: Mapping[str, str]
) -> tuple[Model, list[str]]:
    """The settings, and a warning for each key that is accepted but does nothing."""
    document = read_yaml(source) or {}
    if not isinstance(document, dict):
        raise InvalidSettings(
            "The settings must be `name: value` lines, such as `log_level: INFO`."
        )
    for variable, value in environment.items():
        if variable.startswith(ENVIRONMENT_PREFIX):
            path = variable.removeprefix(ENVIRONMENT_PREFIX).lower().split("__")
            _override(document, path, read_yaml(value) if value.startswith(("[", "{")) else value)
    warnings = []
    for dotted, reason in model.without_effect.items():
        section, _, name = dotted.rpartition(".")
        holder = document.get(section) if section else document
        if isinstance(holder, dict) and name in holder:
            del holder[name]
            warnings.append(f"{dotted} has no effect: {reason}.")
    try:
        return model.model_validate(document), warnings
    except ValidationError as error:
        raise InvalidSettings(describe(error)) from None


def read_yaml(source: bytes | str) -> Any:
    """PyYAML's reading is the contract: `no` is false, and `n` and `1e3` are text."""
    try:
        return yaml.load(source, _Loader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line if error.problem_mark else 0
        hint = _pasting_hint(source, line)
        raise InvalidSettings(f"Not valid YAML: line {line + 1}: {error.problem}.{hint}") from None
    except yaml.YAMLError:
        raise InvalidSettings("The settings are not UTF-8 or UTF-16 text. Save as UTF-8.") from None
    except Exception as error:  # A tag such as `!!bool` lets its converter's own error out.
        raise InvalidSettings(f"Not valid YAML: cannot read {error}.") from None


def _pasting_hint(source: bytes | str, failed_line: int) -> str:
    """The parser may stop some lines after the cause, which is often invisible."""
    if isinstance(source, bytes):
        source = source.decode(json.detect_encoding(source), errors="replace")
    for number, line in reversed(list(enumerate(source.splitlines()[: failed_line + 1], 1))):
        for pattern, hint in _PASTING_MISTAKES.items():
            if re.match(pattern, line):
                return f" Line {number} {hint}."
    return ""


def _override(document: dict[str, Any], path: list[str], value: Any) -> None:
    for step in path[:-1]:
        if not isinstance(document.get(step), dict):
            document[step] = {}
        document = document[step]
    document[path[-1]] = value


def with_changes(source: bytes, changes: Mapping[str, Any]) -> bytes:
    """The text with some nested fields set, and its comments and layout kept."""
    from ruamel.yaml import YAML
    from ruamel.yaml.resolver import VersionedResolver

    class AsRead(VersionedResolver):
        """By the editor's own rules `12e4567` is a number, which it would write as `.inf`."""

        def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
            if isinstance(value, str) and value:
                rules = _Loader.yaml_implicit_resolvers.get(value[0], ())
                implicit = implicit[0] and any(rule.match(value) for _, rule in rules), implicit[1]
            return super().resolve(kind, value, implicit)

    def merge(document: Any, fields: Mapping[str, Any]) -> None:
        for name, value in fields.items():
            if isinstance(value, dict) and isinstance(document.get(name), dict):
                merge(document[name], value)
            else:
                document[name] = value

    editor, output = YAML(), io.BytesIO()
    editor.Resolver, editor.preserve_quotes, editor.width = AsRead, True, 4_096
    if (document := editor.load(source)) is None and source:
        output.write(source + b"\n")  # Comments alone.
    merge(document := document or {}, changes)
    editor.dump(document, output)
    return output.getvalue()
