"""What freshdex needs of an embedder."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from freshdex.errors import TransientError

Vectors = NDArray[np.float32]


class InputRejectedError(TransientError):
    """The embedder refused these texts. Fewer or other ones may pass."""


class Embedder(Protocol):
    batch_size: int
    concurrency: int
    special_tokens: int
    """How many tokens the model adds to each text."""

    def count_tokens(self, text: str) -> int: ...

    async def embed(self, texts: Sequence[str]) -> Vectors:
        """One unit vector per text, in order."""
        ...

    async def close(self) -> None: ...


def to_unit_length(vectors: Vectors) -> Vectors:
    """With unit vectors, the inner product is the cosine, and is faster."""
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    unit: Vectors = vectors / np.maximum(lengths, 1e-12)
    return unit
