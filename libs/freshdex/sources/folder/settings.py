"""The keys of a folder source."""

from typing import Annotated, Literal

from pathspec import GitIgnoreSpec
from pydantic import AfterValidator

from freshdex.settings import LocalPath
from freshdex.sources.base import SourceSettings


def _pattern(pattern: str) -> str:
    pattern = "/" + pattern[2:] if pattern.startswith("./") else pattern
    GitIgnoreSpec.from_lines([pattern])
    return pattern


Pattern = Annotated[str, AfterValidator(_pattern)]


class FolderSettings(SourceSettings):
    kind: Literal["folder"] = "folder"
    path: LocalPath
    watch: bool = True
    include: tuple[Pattern, ...] = ()
    exclude: tuple[Pattern, ...] = ()

    @property
    def seconds_between_sweeps(self) -> float:
        return self.sweep_interval or 60.0  # listing a folder is cheap
