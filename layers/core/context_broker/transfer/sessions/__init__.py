"""Reading coding agents' session files, for `import` and for the hooks.

A hook starts at every step of an agent, so these modules import only what Python loads quickly.
That rules out pydantic, and even `typing` and `pathlib`.
"""

from context_broker.transfer.sessions.claude_code import ClaudeCode
from context_broker.transfer.sessions.codex import Codex
from context_broker.transfer.sessions.reader import Reader

__all__ = ["READERS", "ClaudeCode", "Reader"]

READERS: dict[str, type[Reader]] = {each.tool: each for each in (ClaudeCode, Codex)}
