"""The keys of a folder source."""

from typing import Annotated, Literal

from pydantic import Field

from freshdex.settings import LocalPath, Pattern, Seconds
from freshdex.sources.base import SourceSettings


class FolderSettings(SourceSettings):
    kind: Literal["folder"] = "folder"
    path: LocalPath
    watch: bool = True
    include: tuple[Pattern, ...] = ()
    exclude: tuple[Pattern, ...] = ()
    concurrency: int | None = Field(default=None, ge=1, le=256)
    checks_per_second: float = Field(default=500.0, gt=0, le=10**6)
    read_lag: Seconds | None = 0.0
    event_delay: Annotated[Seconds, Field(le=600)] = 1.0

    @property
    def seconds_between_sweeps(self) -> float:
        return self.sweep_interval or 60.0  # listing a folder is cheap
