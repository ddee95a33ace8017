"""A folder on disk."""

from freshdex.sources.folder.settings import FolderSettings
from freshdex.sources.folder.source import FolderSource

__all__ = ["FolderSettings", "FolderSource"]
