"""Asking the language model about one turn, answer or rule."""

from dataclasses import dataclass
from typing import Generic

from context_broker.core.errors import ModelRefused
from context_broker.core.services import Services
from context_broker.jobs.kinds import Job
from context_broker.models.language import LanguageModel
from context_broker.models.prompts import Item, ask, items_in

PURPOSE = "lessons"


@dataclass(frozen=True)
class Question(Generic[Item]):
    """Instructions, and the reply that they ask for: one `kind`, under `key`."""

    instructions: str
    kind: type[Item]
    key: str
    reply_tokens: int

    def ask(
        self, job: Job, services: Services, model: LanguageModel, about: str, material: str
    ) -> Item | None:
        """None if the model finds nothing, or refuses. A refusal is reported as `about`."""
        try:
            reply = ask(
                services,
                model,
                tenant=job.tenant,
                purpose=PURPOSE,
                instructions=self.instructions,
                material=material,
                max_tokens=self.reply_tokens,
            )
        except ModelRefused as refusal:
            job.pass_over(about, refusal.message)
            return None
        return next(iter(items_in(reply, self.kind, self.key)), None)
