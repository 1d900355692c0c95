"""Context Broker: the memory of an LLM agent, as a service.

The supported Python interface is `context_broker.open` and `context_broker.extend`. Every other
module is internal.
"""

__version__ = "0.3.0"
__all__ = ["__version__"]

TYPE_CHECKING = False  # A hook's process cannot afford to import typing.
if TYPE_CHECKING:
    from context_broker.cli.library import open as open
else:

    def __getattr__(name: str) -> object:
        if name != "open":
            raise AttributeError(f"module 'context_broker' has no attribute '{name}'")
        from context_broker.cli.library import open

        return open
