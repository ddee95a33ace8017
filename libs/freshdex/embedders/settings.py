"""The `[embedder]` section."""

import os
from typing import ClassVar, Literal

from pydantic import Field

from freshdex.settings import HttpUrl, Interval, Secret, Section


class _Common(Section):
    tokens_per_hour: int | None = Field(default=None, ge=1)


class LocalSettings(_Common):
    kind: Literal["local"] = "local"
    model: Literal["Xenova/all-MiniLM-L6-v2"] = "Xenova/all-MiniLM-L6-v2"
    concurrency: int = Field(default=min(4, os.cpu_count() or 1), ge=1, le=64)

    revision: ClassVar[str] = "751bff37182d3f1213fa05d7196b954e230abad9"
    dimensions: ClassVar[int] = 384
    max_tokens: ClassVar[int] = 512

    @property
    def identity(self) -> str:
        """Equal identities give interchangeable vectors."""
        return f"local:{self.model}@{self.revision[:7]}"


class OpenAISettings(_Common):
    kind: Literal["openai"]
    url: HttpUrl = "https://api.openai.com/v1"
    model: str = Field(min_length=1)
    dimensions: int | None = Field(default=None, ge=2, le=32768)
    api_key: Secret | None = Field(default=None, repr=False)
    batch_size: int = Field(default=64, ge=1, le=2048)
    concurrency: int = Field(default=4, ge=1, le=64)
    timeout: Interval = 60.0

    @property
    def identity(self) -> str:
        return f"openai:{self.model}"


EmbedderSettings = LocalSettings | OpenAISettings
