from dataclasses import dataclass

import pytest

from context_broker.core.tool_schemas import input_schema
from tests.support.arguments import plant
from tests.support.broker import BY_RULES, Broker, running_broker
from tests.support.databases import new_database
from tests.support.provider import running_provider, speak

OWNED = ("knowledge_", "import_fact", "guidance_", "load_skill", "create_relationship")
# They come together or not at all.
EDGE = {"subject": "van", "predicate": "parked_at", "object": "depot"}


@dataclass
class World:
    broker: Broker
    values: dict

    def arguments(self, tool):
        """Enough for the tool to do its work, with any one of its other arguments."""
        names = input_schema(tool).get("required", [])
        if tool.name.startswith("conv_store"):
            names = [*names, "conversation_id"]
        if tool.name.startswith(OWNED) and "user_id" in tool.input.model_fields:
            names = [*names, "user_id"]
        if tool.name == "conv_get_history":
            names = [*names, "message_id"]
        if tool.name == "chat_last_request":
            names = [*names, "conversation_id"]
        if tool.name == "tenant_erase":
            self.broker.call("key_create", tenant=self.values["tenant"])
            names = [*names, "confirm"]
        if tool.name in ("knowledge_add", "import_fact"):
            names = [*names, "content", *EDGE]
        if tool.name == "doc_put":
            names = [*names, "content", "user_id"]
        # Only this role may carry a `tool_call_id`, and only an approval a new wording.
        values = self.values | EDGE | {"role": "tool", "approve": True}
        return {name: values[name] for name in names}

    def post(self, tool, arguments, headers=None):
        return self.broker.http.post(f"/v1/tools/{tool}", json=arguments, headers=headers)


@pytest.fixture(scope="module")
def world(postgres, tmp_path_factory):
    """One broker for a module, with scripted models and a record of every kind."""
    with (
        new_database(postgres, "migrated") as url,
        running_provider() as provider,
        running_broker(url, tmp_path_factory.mktemp("hostile")) as broker,
    ):
        provider.routes["/chat/completions"] = lambda body: speak(body, "Noted.")
        broker.configure(embeddings=provider.settings())
        values = plant(broker.with_key(tenant="default", user_id="alice"))
        broker.configure(
            embeddings=provider.settings(), llm=provider.settings(), knowledge=BY_RULES
        )
        yield World(broker, values)
