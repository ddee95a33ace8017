"""Where documents come from. Packages add kinds through the `freshdex.sources` entry point."""

from functools import cache
from importlib.metadata import entry_points
from typing import Any

from freshdex.settings import unknown
from freshdex.sources.base import Changes, Document, Listed, Source, SourceSettings, Watchable

__all__ = ["Changes", "Document", "Listed", "Source", "SourceSettings", "Watchable", "source_class"]


@cache
def source_class(kind: str) -> type[Source[Any]]:
    kinds = entry_points(group="freshdex.sources")
    if kind not in kinds.names:
        raise ValueError(unknown("kind", kind, kinds.names))
    loaded: type[Source[Any]] = kinds[kind].load()
    return loaded
