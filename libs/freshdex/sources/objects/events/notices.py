"""What every vendor's event comes down to."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from pydantic import ValidationError

from freshdex.errors import MalformedEventError
from freshdex.settings import first_problem
from freshdex.sources.objects.settings import ObjectSettings
from freshdex.sources.triggers import Changes


class Notice(NamedTuple):
    bucket: str
    key: str
    is_removal: bool
    is_folder: bool = False


def to_changes(notices: Iterable[Notice], bucket: str, settings: ObjectSettings) -> Changes:
    """Keeps what concerns this source. Of several notices for one key, the last picks its lane."""
    removals: dict[str, bool] = {}
    prefixes, gap = [], False
    for notice in notices:
        if notice.bucket != bucket:
            continue
        if not notice.is_folder:
            if settings.covers(notice.key):
                removals.pop(notice.key, None)
                removals[notice.key] = notice.is_removal
            continue
        folder = notice.key.rstrip("/") + "/"
        if folder.startswith(settings.prefix) or settings.prefix.startswith(folder):
            if notice.is_removal:
                prefixes.append(folder)
            else:
                gap = True  # only a listing tells what a folder brought with it
    return Changes(
        touched=[key for key, is_removal in removals.items() if not is_removal],
        missing=[key for key, is_removal in removals.items() if is_removal],
        prefixes=prefixes,
        gap=gap,
    )


@contextmanager
def expecting(what: str) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        raise MalformedEventError(f"it is not {what}: {first_problem(error)}") from error
