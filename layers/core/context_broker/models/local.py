"""An embedding model that runs in this process, on ONNX Runtime."""

import atexit
import json
import logging
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from context_broker.core.errors import ProviderFailed
from context_broker.core.text import Json
from context_broker.models.port import Provider, TextKind, Vectors
from context_broker.models.settings import Endpoint
from context_broker.models.usage import Count, uncounted

log = logging.getLogger(__name__)

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
# For a model whose files do not say how much it reads.
DEFAULT_WORD_PIECES = 256
# Small runs keep memory low, waste little on padding, and let a waiting query in between them.
RUN_WORD_PIECES = 1_024
# The runtime aborts a process that exits while it is loading.
EXIT_SECONDS = 3
RELOAD_SECONDS = 30
# How long a search waits for a model that is still loading.
URGENT_WAIT_SECONDS = 3
_WEIGHTS = ("onnx/model.onnx", "model.onnx")
# From token states and their mask to one vector a text.
_POOLINGS: dict[str, Callable[[Any, Any], Any]] = {
    "cls_token": lambda states, mask: states[:, 0],
    "lasttoken": lambda states, mask: states[np.arange(len(mask)), mask.sum(axis=1) - 1],
    "max_tokens": lambda states, mask: np.where(mask[:, :, None], states, -np.inf).max(axis=1),
    "mean_tokens": lambda states, mask: (states * mask[:, :, None].astype(np.float32)).sum(axis=1),
}


def _held(model: str, *names: str) -> str | None:
    """A model's file, if its folder or the hub's cache has it."""
    if folder := _folder(model):
        return next((str(folder / name) for name in names if (folder / name).is_file()), None)
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import try_to_load_from_cache

    return cached if isinstance(cached := try_to_load_from_cache(model, names[0]), str) else None


def _folder(model: str) -> Path | None:
    folder = Path(model).expanduser()
    return folder if folder.is_dir() or folder.is_absolute() or model.startswith(".") else None


def _locate(model: str, *names: str) -> str:
    if held := _held(model, *names):
        return held
    if _folder(model):
        raise FileNotFoundError(f"{names[0]} is not in that folder")
    from huggingface_hub import hf_hub_download

    for name in ("ALL_PROXY", "all_proxy"):  # Desktops write a scheme that its HTTP client refuses.
        if name in os.environ:
            os.environ[name] = os.environ[name].replace("socks://", "socks5://")

    return hf_hub_download(model, names[0])


def _config(model: str, name: str) -> Json:
    """Empty if the model has no such file. These are fetched before the weights and never after,
    so a model that is here loads with no network, and always makes the same vectors.
    """
    if not (_folder(model) or _held(model, *_WEIGHTS)):
        try:
            _locate(model, name)
        except OSError as error:
            # A mirror's 404 lacks the hub's own headers, and so comes wrapped as an outage.
            replies = (getattr(each, "response", None) for each in (error, error.__cause__))
            if not any(reply is not None and reply.status_code == 404 for reply in replies):
                raise
    return dict(json.loads(Path(path).read_bytes())) if (path := _held(model, name)) else {}


class _Network:
    def __init__(self, model: str) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime
        from tokenizers import Tokenizer, Truncation

        tokenizer = Tokenizer.from_file(_locate(model, "tokenizer.json"))
        tokenizer.padding = None
        length = _config(model, "sentence_bert_config.json").get("max_seq_length")
        tokenizer.truncation = Truncation(max_length=length or DEFAULT_WORD_PIECES)
        modes = _config(model, "1_Pooling/config.json")
        self.pooling = next((m for m in _POOLINGS if modes.get(f"pooling_mode_{m}")), "mean_tokens")
        prompts = _config(model, "config_sentence_transformers.json").get("prompts") or {}
        self.prompts = {
            "query": prompts.get("query", ""),
            "document": prompts.get("document") or prompts.get("passage", ""),
        }
        self._tokenizer = tokenizer.compile()
        options = onnxruntime.SessionOptions()
        # Idle threads would otherwise spin, and take the cores from PostgreSQL.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.enable_mem_pattern = False
        self._session = onnxruntime.InferenceSession(
            _locate(model, *_WEIGHTS), options, ["CPUExecutionProvider"]
        )
        self._inputs = [each.name for each in self._session.get_inputs()]

    def embed(self, texts: Sequence[str]) -> Vectors:
        pieces = [self._tokenizer.encode(text, encode_special_tokens=True).ids for text in texts]
        order = sorted(range(len(texts)), key=lambda place: -len(pieces[place]))
        vectors = np.concatenate([self._run(run) for run in _runs([pieces[n] for n in order])])
        return vectors[np.argsort(order)]

    def _run(self, pieces: Sequence[Sequence[int]]) -> Vectors:
        ids = np.zeros((len(pieces), len(pieces[0])), np.int64)
        mask = np.zeros_like(ids)
        for row, each in enumerate(pieces):
            ids[row, : len(each)], mask[row, : len(each)] = each, 1
        feed = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        states = self._session.run(None, {name: feed[name] for name in self._inputs})[0]
        pooled = _POOLINGS[self.pooling](states, mask)
        return np.asarray(pooled / np.linalg.norm(pooled, axis=1, keepdims=True), np.float32)


def _runs(longest_first: Sequence[Sequence[int]]) -> Iterator[Sequence[Sequence[int]]]:
    start = 0
    while start < len(longest_first):
        size = max(RUN_WORD_PIECES // len(longest_first[start]), 1)
        yield longest_first[start : start + size]
        start += size


class LocalEmbedder(Provider):
    """Loads in the background, so that the service starts and stores whether or not it can."""

    def __init__(self, section: str, settings: Endpoint, key: str | None) -> None:
        self.name = self._model = settings.model or DEFAULT_MODEL
        self._network: _Network | None = None
        self._settled = threading.Event()
        self._lock = threading.Lock()
        self._next_try: float | None = 0
        self._load_if_due()

    def embed(self, texts: Sequence[str], kind: TextKind, count: Count = uncounted) -> Vectors:
        self._wait(URGENT_WAIT_SECONDS if kind == "query" else RELOAD_SECONDS)
        if self._network is None:
            raise ProviderFailed(self._why_not())
        return self._network.embed([self._network.prompts[kind] + text for text in texts])

    def problem(self) -> str | None:
        self._wait(URGENT_WAIT_SECONDS)
        return None if self._network else self._why_not()

    def _why_not(self) -> str:
        return self.last_problem or f"The embedding model {self.name} is still loading."

    def _wait(self, seconds: float) -> None:
        if self._network is None:
            self._load_if_due()
            self._settled.wait(seconds)

    def _load_if_due(self) -> None:
        with self._lock:
            if self._next_try is not None and self._next_try <= time.monotonic():
                self._next_try = None
                loader = threading.Thread(target=self._load, name="load-embedder", daemon=True)
                loader.start()
                atexit.register(loader.join, EXIT_SECONDS)

    def _load(self) -> None:
        try:
            network = _Network(self._model)
            if network.pooling != "mean_tokens" or network.prompts["document"]:
                self.name = f"{self._model}#{network.pooling}"
            self._network = network
        except Exception as error:  # The hub, the tokenizer and the runtime each have their own.
            cause = str(error).strip().partition("\n")[0][:200].rstrip(".") or type(error).__name__
            self.last_problem = (
                f"The embedding model {self.name} could not be loaded ({cause}). Check the "
                "network, or set embeddings.model to a folder that holds the model."
            )
            log.warning(self.last_problem)
            self._next_try = time.monotonic() + RELOAD_SECONDS
        self._settled.set()
