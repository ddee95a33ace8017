"""Text to vectors."""

from freshdex.embedders.base import Embedder, InputRejectedError, Vectors
from freshdex.embedders.settings import EmbedderSettings, LocalSettings, OpenAISettings

__all__ = [
    "Embedder",
    "EmbedderSettings",
    "InputRejectedError",
    "LocalSettings",
    "OpenAISettings",
    "Vectors",
    "open_embedder",
]


async def open_embedder(settings: EmbedderSettings, dimensions: int | None) -> Embedder:
    # Imported here so that a process pays only for the runtime that it uses.
    if isinstance(settings, LocalSettings):
        from freshdex.embedders.local import LocalEmbedder

        return await LocalEmbedder.load(settings)
    from freshdex.embedders.openai import OpenAIEmbedder

    return OpenAIEmbedder(settings, dimensions)
