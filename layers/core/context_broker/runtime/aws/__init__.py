"""The wiring for AWS. Each kind of Lambda function has a module."""

import os

from context_broker.backends import memory

# Before the imports that follow, which would otherwise spend much of a cold start collecting.
memory.collect_seldom()
# The layer has none, and to find that out pydantic would read every package's metadata.
os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
