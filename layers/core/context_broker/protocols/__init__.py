"""The wire formats of model providers. Each maps its messages to our turns and back."""

from context_broker.protocols.base import Protocol
from context_broker.protocols.chat import ChatCompletions
from context_broker.protocols.messages import Messages
from context_broker.protocols.responses import Responses
from context_broker.protocols.turn import ProtocolName

PROTOCOLS: dict[ProtocolName, Protocol] = {
    each.name: each for each in (ChatCompletions(), Responses(), Messages())
}
