"""An ONNX model from Hugging Face, run in this process."""

import asyncio
import os
from collections.abc import Sequence
from typing import Self

# Both libraries read these when they are imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
os.environ.setdefault("HF_HUB_VERBOSITY", "error")

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer, Truncation

from freshdex.embedders.base import Vectors, to_unit_length
from freshdex.embedders.settings import LocalSettings
from freshdex.errors import TransientError, describe


def download(settings: LocalSettings) -> tuple[str, str]:
    """The model's and the tokenizer's files. The revision is pinned, so cached files need no network."""
    try:
        return (
            hf_hub_download(settings.model, "onnx/model_quantized.onnx", revision=settings.revision),
            hf_hub_download(settings.model, "tokenizer.json", revision=settings.revision),
        )
    except Exception as error:
        raise TransientError(
            f"cannot download {settings.model} from Hugging Face ({describe(error).splitlines()[0]}). "
            'Check the network, or set kind = "openai" under [embedder].'
        ) from error


class LocalEmbedder:
    batch_size = 16
    special_tokens = 2

    def __init__(self, settings: LocalSettings) -> None:
        model_file, tokenizer_file = download(settings)
        self.concurrency = settings.concurrency
        self._tokenizer = Tokenizer.from_file(tokenizer_file).compile()
        self._truncation = Truncation(max_length=settings.max_tokens)
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL  # fuses operators
        options.intra_op_num_threads = 1  # one text per core is faster than all cores on one text
        self._session = onnxruntime.InferenceSession(model_file, options, providers=["CPUExecutionProvider"])

    @classmethod
    async def load(cls, settings: LocalSettings) -> Self:
        return await asyncio.to_thread(cls, settings)

    def count_tokens(self, text: str) -> int:
        return len(self._tokenizer.encode(text, add_special_tokens=False, padding=None, truncation=None))

    async def embed(self, texts: Sequence[str]) -> Vectors:
        return await asyncio.to_thread(lambda: to_unit_length(np.stack([self._run(text) for text in texts])))

    async def close(self) -> None:
        """Holds nothing but memory."""

    def _run(self, text: str) -> Vectors:
        # One text a run: no padding, and int8 scaling that does not depend on its neighbours.
        ids = np.array([self._tokenizer.encode(text, padding=None, truncation=self._truncation).ids], np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        pooled: Vectors = self._session.run(None, inputs)[0][0].mean(axis=0)
        return pooled
