"""From a file's bytes, or from text, to its sections, in a process that can be stopped."""

import json
import os
import pickle
import subprocess
import sys
import threading

from context_broker.core import limits
from context_broker.core.errors import BrokerError, TooLarge, revive
from context_broker.core.threads import outside_the_pool
from context_broker.documents import formats
from context_broker.documents.sections import Parsed, Section, tidy

# Text or Markdown this short is read in less time than a process takes to start.
SHORT_CHARS = 20_000
# Each may take `limits.PARSE_BYTES`.
_readers = threading.BoundedSemaphore(2)


def parse(name: str, given: bytes | str) -> Parsed:
    """Raises InvalidInput, with the cause."""
    try:
        if len(given) > limits.FILE_BYTES:
            raise TooLarge(f"is over {limits.FILE_BYTES:,} bytes. Split it.")
        if not given:
            return Parsed("text", [])
        is_short = len(given) <= SHORT_CHARS
        if isinstance(given, str) and is_short and not formats.is_html(name, tidy(given)):
            return formats.read(name, given)
        return _read_apart(name, given)
    except BrokerError as error:
        raise type(error)(f"'{name}' {error.message}") from None


def _read_apart(name: str, given: bytes | str) -> Parsed:
    """A fork is unsafe among threads, and Lambda lacks what `multiprocessing` needs."""
    try:
        with outside_the_pool(), _readers:
            done = subprocess.run(
                [sys.executable, "-P", "-m", formats.__name__],
                input=pickle.dumps((name, given)),
                stdout=subprocess.PIPE,
                # A library's complaints may quote the document.
                stderr=subprocess.DEVNULL,
                # Lambda adds the layer to the path only once Python has started.
                env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
                timeout=limits.PARSE_SECONDS,
                check=True,
            )
    except subprocess.SubprocessError:
        raise TooLarge(formats.TOO_COSTLY) from None
    if isinstance(reply := json.loads(done.stdout), dict):
        raise revive(reply["type"], reply["message"], None)
    format_, sections, pages, warnings = reply
    return Parsed(format_, [*map(Section._make, sections)], pages, tuple(warnings))
