"""Any in-house system that speaks the protocol in docs/http-source.md."""

from freshdex.sources.http.settings import HttpSettings
from freshdex.sources.http.source import HttpSource

__all__ = ["HttpSettings", "HttpSource"]
