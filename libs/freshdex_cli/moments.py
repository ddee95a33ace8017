"""Times as a user types and reads them."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta

import typer

from freshdex.domain import describe_age


def parse_moment(text: str) -> datetime:
    """An RFC 3339 time, a date, or a duration before now. Without a zone, it is in UTC."""
    with suppress(ValueError, OverflowError):
        moment = datetime.fromisoformat(text.strip().upper())
        return moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)
    from pydantic import TypeAdapter

    from freshdex.settings import Seconds

    with suppress(ValueError):
        return datetime.now(UTC) - timedelta(seconds=TypeAdapter(Seconds).validate_python(text))
    raise typer.BadParameter(f"{text!r} is not a time such as 2026-03-01T12:00:00Z, 2026-03-01, 90m or 7d")


def stamp(moment: str | None = None) -> str:
    """To the second. Without a moment: now."""
    return f"{datetime.fromisoformat(moment).astimezone(UTC) if moment else datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"


def ago(moment: str) -> str:
    return f"{describe_age((datetime.now(UTC) - datetime.fromisoformat(moment)).total_seconds())} ago"
