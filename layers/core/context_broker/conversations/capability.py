"""What conversations offer."""

from context_broker.core.capability import Capability

CAPABILITY = Capability(
    tools=[
        "conversations.tools:conv_create_conversation",
        "conversations.tools:conv_store_message",
        "conversations.tools:conv_store_messages",
        "conversations.update:conv_update",
        "conversations.history:conv_get_history",
        "conversations.search:conv_search",
        "conversations.search:conv_search_messages",
    ],
    jobs={"forgetting": "conversations.forgetting:FORGETTING"},
    records={"embedding": "conversations.records:MESSAGES"},
    after_messages=["embedding"],
    exports={
        "conversation": "conversations.portable:CONVERSATIONS",
        "message": "conversations.portable:MESSAGES",
    },
)
