"""The settings of the proxy and of the Imperator."""

from typing import Annotated, Literal

from pydantic import Field

from context_broker.access.settings import AccessSettings
from context_broker.core.fields import Input, Name
from context_broker.core.settings import Budget
from context_broker.models.settings import Upstreams
from context_broker.windows.settings import WindowSettings, WindowTuning


class WindowChoice(Input):
    build_type: Name = "knowledge-enriched"
    max_context_tokens: Budget | Literal["auto"] = "auto"
    participant_id: Name = "chat"

    @property
    def for_agents(self) -> str:
        return self.build_type


class Chat(WindowChoice):
    models: list[Name] | None = None
    upstreams: Upstreams = Field(default_factory=Upstreams)
    agent_build_type: Name | None = None
    max_memory_tokens: Annotated[int, Field(ge=0)] = 4_000
    when_down: Literal["continue", "fail"] = "continue"
    # How often in one reply the model may read what was cleared. 0 withholds the tool.
    recall_rounds: Annotated[int, Field(ge=0, le=20)] = 3

    @property
    def for_agents(self) -> str:
        """Whoever chose another build type meant it for every conversation."""
        is_default = self.build_type == WindowChoice().build_type
        return self.agent_build_type or ("agent" if is_default else self.build_type)


class ImperatorOptions(WindowChoice):
    participant_id: Name = "imperator"
    system_prompt: str | None = None
    admin_tools: bool = False


class ChatTuning(WindowTuning):
    imperator_max_iterations: Annotated[int, Field(ge=1, le=50)] = 5
    imperator_temperature: Annotated[float, Field(ge=0, le=2)] = 0.3


class ChatSettings(WindowSettings, AccessSettings):
    chat: Chat = Field(default_factory=Chat)
    imperator: ImperatorOptions = Field(default_factory=ImperatorOptions)
    tuning: ChatTuning
