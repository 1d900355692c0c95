import subprocess
import sys
from pathlib import Path

import pytest

from context_broker.runtime.aws.environment import VARIABLE, Wiring
from context_broker.runtime.catalog import CATALOG

FUNCTIONS = Path(__file__).parents[2] / "functions"
# What every function has of each capability.
DECLARATIONS = ("capability", "settings", "port", "graph", "registry")


def imported_by(function, then, tool=None):
    """The modules in a new interpreter that has started a function and checked the settings."""
    script = f"""
import sys, {function}
from context_broker.runtime.catalog import CATALOG
from context_broker.runtime.settings import Settings, check_settings
check_settings(Settings())
{then}
print(*sys.modules)
"""
    wiring = Wiring(settings_parameter="", database_host="", database_name="", tool=tool)
    command, environment = (
        [sys.executable, "-B", "-c", script],
        {VARIABLE: wiring.model_dump_json()},
    )
    return subprocess.check_output(command, cwd=FUNCTIONS, env=environment, text=True).split()


def capabilities_in(modules):
    paths = [name.split(".")[1:] for name in modules if name.startswith("context_broker.")]
    return {path[0] for path in paths if len(path) > 1 and path[-1] not in DECLARATIONS}


def test_every_declared_path_leads_to_a_thing_of_that_name():
    CATALOG.load()
    for things in (CATALOG.tools, CATALOG.jobs):
        assert [each.name for each in things.values()] == list(things)
    assert [kind.name for kind in CATALOG.after_messages] == [
        *("embedding", "assembly", "extraction", "observing", "forgetting_requests")
    ]


@pytest.mark.parametrize(
    ("tool", "then", "own"),
    [
        ("conv_get_history", "", "conversations"),
        ("conv_store_message", "CATALOG.after_messages", "conversations"),
        ("conv_retrieve_context", "CATALOG.jobs['assembly']", "windows"),
    ],
)
def test_a_tools_function_imports_no_capability_above_it(tool, then, own):
    found = capabilities_in(imported_by("tool", then, tool))
    assert own in found
    assert not found & {"knowledge", "lessons", "gateway", "chat", "transfer", "erasure"}


def test_the_api_function_imports_no_tool_to_pass_a_call_on():
    modules = imported_by("api", "CATALOG.require_tool('knowledge_search')")
    assert not capabilities_in(modules) & {"conversations", "windows", "knowledge", "chat"}
