"""Text that a client writes by itself. It is known by that client's template, word for word."""

from collections.abc import Sequence

from context_broker.conversations.likeness import words_of
from context_broker.protocols.turn import Turn
from context_broker.protocols.wire import plain_text

# How each request begins. None is a sentence that a person would type.
_REQUESTS = (
    # Open WebUI
    "### Task: Generate a concise, 3-5 word title",
    "### Task: Generate 1-3 broad tags categorizing the main themes of the chat history",
    "### Task: Suggest 3-5 relevant follow-up questions or prompts",
    "### Task: Analyze the chat history to determine the necessity of generating search queries",
    "### Task: Generate a detailed prompt for am image generation task",
    "### Task: Generate a detailed prompt for an image generation task",
    "### Task: You are an autocompletion system.",
    "Your task is to reflect the speaker's likely facial expression through a fitting emoji.",
    # LibreChat
    "Provide a concise, 5-word-or-less title for the conversation, using title case conventions.",
    "Please generate a concise, 5-word-or-less title for the conversation, using its same language",
    "Analyze this conversation and provide: 1. The detected language of the conversation 2.",
    "Write a concise title for this conversation in the given language. Title in 5 Words or Less.",
    "Write a concise title for this conversation in the detected language. Title in 5 Words or",
    # Claude Code
    "Analyze if this message indicates a new conversation topic. If it does, extract a 2-3 word",
    "Generate a concise, sentence-case title (3-7 words) that captures the main topic or goal of",
)
# What Codex, Claude Code and LangChain put in the place of the history that they compact.
_SUMMARIES = (
    "Another language model started to solve this problem and produced a summary",
    "This session is being continued from a previous conversation",
    "Here is a summary of the conversation to date",
)
# How Codex asks for one. It is stored with the results before it, and is not the user's words.
_COMPACTING = "You are performing a CONTEXT CHECKPOINT COMPACTION"
_OPENING_CHARS = 200
# A client's own system prompt may follow a few lines that name the client.
_PROMPT_CHARS = 600


def _opening(text: str) -> str:
    return " ".join(text[:_OPENING_CHARS].split())


def is_housekeeping(prompt: str, turns: Sequence[Turn]) -> bool:
    """A request for a title, tags or the like, in the last turn or in the prompt of a lone one."""
    if not turns or turns[-1].role != "user":
        return False
    lines = prompt[:_PROMPT_CHARS].splitlines() if len(turns) == 1 else []
    texts = [plain_text(turns[-1].content), *(" ".join(lines[n:]) for n in range(len(lines)))]
    return any(_opening(text).startswith(_REQUESTS) for text in texts)


def is_summary(turn: Turn) -> bool:
    return _opening(words_of(turn)).startswith(_SUMMARIES)


def asks_for_summary(turns: Sequence[Turn]) -> bool:
    return any(plain_text(turn.content).startswith(_COMPACTING) for turn in turns[-1:])
