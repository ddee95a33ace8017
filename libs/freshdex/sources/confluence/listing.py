"""Lists what the configured spaces hold, whole or newest first."""

from collections.abc import AsyncIterator, Collection, Sequence
from typing import Any

from freshdex.content.parse import media_type_of
from freshdex.domain import Listed
from freshdex.sources.base import Page
from freshdex.sources.confluence.settings import ConfluenceSettings
from freshdex.sources.confluence.shapes import V2, Attachment, Item, Post, Results, batches, every
from freshdex.sources.remote import Api, Modified, Reply

_POLLED_AT_ONCE = 50
_IDS_AT_ONCE = 100


def statuses(settings: ConfluenceSettings, kind: str) -> Sequence[str]:
    return ("current", "archived") if settings.archived and kind != "blogpost" else ("current",)


class Listing:
    def __init__(self, api: Api, settings: ConfluenceSettings, space_ids: Collection[str]) -> None:
        self._api = api
        self._settings = settings
        self._space_ids = sorted(space_ids)
        # The API filters by so many spaces at most, and cannot filter attachments at all.
        self._parts = [
            (kind, ",".join(self._space_ids[start : start + _IDS_AT_ONCE]))
            for kind in ("page", "blogpost")
            for start in range(0, len(self._space_ids), _IDS_AT_ONCE)
        ] + [("attachment", "")] * settings.attachments

    async def whole(self) -> AsyncIterator[Sequence[Listed]]:
        for kind, spaces in self._parts:
            path, query = f"{V2}/{kind}s", self._query(kind, spaces)
            if kind == "attachment":
                async for files in batches(self._api, path, Results[Attachment], query | {"sort": "created-date"}):
                    yield await self._of_attachments(files)
            else:
                async for posts in batches(self._api, path, Results[Post], query | {"sort": "id"}):
                    yield _of_posts(kind, posts)

    async def modified(self, since: float, token: str | None) -> Modified:
        """A token is the number of a part, and Confluence's cursor within it."""
        number, _, cursor = (token or "0:").partition(":")
        if number not in map(str, range(len(self._parts))):  # as when the settings have changed under a saved token
            number, cursor = "0", ""
        kind, spaces = self._parts[part := int(number)]
        query = self._query(kind, spaces) | {"sort": "-modified-date", "limit": _POLLED_AT_ONCE}
        reply = await self._api.request("GET", f"{V2}/{kind}s", query | {"cursor": cursor or None})
        listed, following = await self._recent(kind, reply, since)
        next_part = f"{part + 1}:" if part + 1 < len(self._parts) else None
        return Modified(listed, reply.clock, f"{part}:{following}" if following else next_part)

    async def _recent(self, kind: str, reply: Reply, since: float) -> tuple[Sequence[Listed], str | None]:
        def is_recent(item: Item) -> bool:
            return item.version.createdAt.timestamp() >= since

        if kind == "attachment":
            files = reply.read(Results[Attachment])
            listed = await self._of_attachments(list(filter(is_recent, files.results)))
            return listed, files.cursor if all(map(is_recent, files.results)) else None
        posts = reply.read(Results[Post])
        cursor = posts.cursor if all(map(is_recent, posts.results)) else None
        return _of_posts(kind, list(filter(is_recent, posts.results))), cursor

    def _query(self, kind: str, spaces: str = "") -> dict[str, Any]:
        return {"space-id": spaces or None, "status": ",".join(statuses(self._settings, kind))}

    async def _of_attachments(self, files: Sequence[Attachment]) -> Page:
        """An attachment tells neither its space nor whether its page is in the trash."""
        owners: dict[str | None, Post] = {}
        for kind, ids in (("page", {one.pageId for one in files}), ("blogpost", {one.blogPostId for one in files})):
            if wanted := ",".join(sorted(filter(None, ids))):
                posts = await every(self._api, f"{V2}/{kind}s", Results[Post], self._query(kind) | {"id": wanted})
                owners |= {f"{kind}/{post.id}": post for post in posts if post.spaceId in self._space_ids}
        ours = [one for one in files if one.owner in owners]
        return Page(
            [Listed(f"{one.owner}/{one.id}", one.stamp(owners[one.owner])) for one in ours if media_type_of(one.title)],
            [one.title for one in ours if not media_type_of(one.title)],
        )


def _of_posts(kind: str, posts: Sequence[Post]) -> list[Listed]:
    return [Listed(f"{kind}/{post.id}", post.stamp) for post in posts]
