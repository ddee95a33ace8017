"""Who may view each space, by permission or by role."""

from collections.abc import AsyncIterator, Collection, Mapping, Set
from typing import Any
from urllib.parse import quote

from freshdex.sources.atlassian.directory import GROUP, LICENSED, USER, Directory, Person
from freshdex.sources.confluence.shapes import V1, V2, Identified, Results, every
from freshdex.sources.remote import Api, Shape, pages

SPACE = "confluence-space:"
_AT_ONCE = 200


class _Member(Shape):
    accountId: str | None = None
    email: str | None = None
    accountStatus: str = "active"
    isGuest: bool = False
    isExternalCollaborator: bool = False


class _Holder(Shape):
    type: str = ""
    id: str = ""


class _Operation(Shape):
    key: str = ""
    targetType: str = ""


class _Permission(Shape):
    principal: _Holder | None = None
    operation: _Operation | None = None


class _Assignee(Shape):
    principalType: str = ""
    principalId: str = ""


class _Assignment(Shape):
    principal: _Assignee | None = None
    roleId: str | None = None


class _Role(Identified):
    spacePermissions: list[str] | None = None


class _RoleMode(Shape):
    mode: str


class ConfluenceDirectory(Directory):
    def __init__(self, api: Api, space_ids: Collection[str]) -> None:
        super().__init__({SPACE + space_id for space_id in space_ids})
        self._api = api
        self._viewing_roles: set[str] | None = None

    async def _read_licensed_groups(self) -> Collection[str]:
        return {
            group.id
            for access in ("user", "admin")
            async for batch in self._by_offset(f"{V1}/group", Results[Identified], {"accessType": access})
            for group in batch
        }

    async def _read_members(self, group_id: str) -> AsyncIterator[Person]:
        path = f"{V1}/group/{quote(group_id, safe='')}/membersByGroupId"
        query = {"expand": "isExternalCollaborator"}
        async for batch in self._by_offset(path, Results[_Member], query, may_be_gone=True):
            for one in batch:
                # A guest is in groups, and yet may view only one space.
                if one.accountId and one.accountStatus == "active" and not (one.isGuest or one.isExternalCollaborator):
                    yield Person(one.accountId, one.email)

    async def _read_grants(self, container: str) -> Set[str]:
        if container not in self.containers:
            return set()
        path = f"{V2}/spaces/{container.removeprefix(SPACE)}"
        holders = [
            (one.principal.type, one.principal.id)
            for one in await every(self._api, f"{path}/permissions", Results[_Permission])
            if one.principal and one.operation and (one.operation.key, one.operation.targetType) == ("read", "space")
        ]
        if roles := await self._roles_that_view():
            holders += [
                (one.principal.principalType, one.principal.principalId)
                for one in await every(self._api, f"{path}/role-assignments", Results[_Assignment])
                if one.principal and one.roleId in roles
            ]
        return {name for kind, holder in holders if (name := _principal(kind.lower(), holder))}

    async def _roles_that_view(self) -> set[str]:
        if self._viewing_roles is None:
            reply = await self._api.request("GET", f"{V2}/space-role-mode")
            has_roles = not reply.is_gone and reply.read(_RoleMode).mode != "PRE_ROLES"
            roles = await every(self._api, f"{V2}/space-roles", Results[_Role]) if has_roles else []
            self._viewing_roles = {role.id for role in roles if "read/space" in (role.spacePermissions or ())}
        return self._viewing_roles

    def _by_offset[T: Shape](
        self, path: str, shape: type[Results[T]], query: Mapping[str, Any], *, may_be_gone: bool = False
    ) -> AsyncIterator[list[T]]:
        async def read(token: str | None) -> tuple[list[T], str | None]:
            start = int(token or 0)
            reply = await self._api.request("GET", path, {**query, "start": start, "limit": _AT_ONCE})
            if may_be_gone and reply.is_gone:
                return [], None
            page = reply.read(shape)
            has_more = page.links.next or len(page.results) >= _AT_ONCE
            return page.results, str(start + len(page.results)) if has_more and page.results else None

        return pages(read)


def _principal(kind: str, holder: str) -> str | None:
    if kind == "access_class":
        return LICENSED if holder.lower().replace("_", "-") in ("all-licensed-users", "authenticated-users") else None
    return {"user": USER + holder, "group": GROUP + holder}.get(kind)
