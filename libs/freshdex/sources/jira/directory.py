"""Who may browse each project, and who is in each security level."""

from collections.abc import AsyncIterator, Collection, Iterable, Mapping, Set

from pydantic import RootModel

from freshdex.sources.atlassian.directory import GROUP, LICENSED, USER, Directory, Person
from freshdex.sources.jira.shapes import API, Account, Identified, Offsets, Project, every
from freshdex.sources.remote import Api, Shape

UNTOLD = "untold"
"""The level of an issue whose security field is hidden: harmless only where the project has no levels."""

_FIELD = "jira-field:"


def project_name(project_id: str) -> str:
    return f"jira-project:{project_id}"


def level_name(project_id: str, level_id: str) -> str:
    """A level may admit a project role, so it differs between projects."""
    return f"jira-level:{project_id}:{level_id}"


def if_granted(gate: str, field: str, principal: str) -> str:
    """Stands for the principal if the project or level admits whoever that field names, and else for nobody."""
    return f"{gate}|{field}|{principal}"


class _Holder(Shape):
    type: str
    parameter: str | None = None
    value: str | None = None


class _Grant(Shape):
    holder: _Holder | None = None
    permission: str | None = None


class _Scheme(Shape):
    permissions: list[_Grant]


class _Group(Shape):
    groupId: str | None = None


class _Actor(Shape):
    actorUser: Account | None = None
    actorGroup: _Group | None = None


class _Role(Shape):
    actors: list[_Actor] = []


class _Application(Shape):
    key: str
    groupDetails: list[_Group] = []


class _Member(Shape):
    accountId: str
    emailAddress: str | None = None
    active: bool = True


class JiraDirectory(Directory):
    def __init__(self, api: Api, projects: Mapping[str, Project]) -> None:
        super().__init__(set(map(project_name, projects)))
        self._api = api
        self._projects = projects
        self._applications: dict[str, set[str]] | None = None
        self._security_schemes: dict[str, Identified | None] = {}
        self._roles: dict[tuple[str, str], set[str]] = {}

    async def grants(self, container: str) -> Set[str]:
        if container.startswith(_FIELD):
            return set()
        if "|" not in container:
            return await super().grants(container)
        gate, field, principal = container.split("|", 2)
        return {principal} if _FIELD + field in await super().grants(gate) else set()

    async def sample(self) -> None:
        await super().sample()
        for project_id in self._projects:
            if scheme := await self._security_scheme(project_id):
                await self._api.get(f"{API}/issuesecurityschemes/{scheme.id}/members", Offsets[_Grant])

    async def _read_licensed_groups(self) -> Collection[str]:
        return {group for groups in (await self._groups_by_application()).values() for group in groups}

    async def _read_members(self, group_id: str) -> AsyncIterator[Person]:
        query = {"groupId": group_id}
        async for member in every(self._api, f"{API}/group/member", Offsets[_Member], query, may_be_gone=True):
            if member.active:
                yield Person(member.accountId, member.emailAddress)

    async def _read_grants(self, container: str) -> Set[str]:
        _, project_id, *level = container.split(":")
        if project_id not in self._projects:
            return set()
        if level == [UNTOLD]:
            return set() if await self._security_scheme(project_id) else {LICENSED}
        grants = await (self._of_level(project_id, *level) if level else self._of_project(project_id))
        return {name for one in grants if one.holder for name in await self._principals(project_id, one.holder)}

    async def _of_project(self, project_id: str) -> list[_Grant]:
        scheme = await self._api.get(f"{API}/project/{project_id}/permissionscheme", _Scheme, {"expand": "permissions"})
        return [grant for grant in scheme.permissions if grant.permission == "BROWSE_PROJECTS"]

    async def _security_scheme(self, project_id: str) -> Identified | None:
        if project_id not in self._security_schemes:
            path = f"{API}/project/{project_id}/issuesecuritylevelscheme"
            if (reply := await self._api.request("GET", path)).is_gone:
                # Having none widens readers, so it must be said on both sides of an answer that no outage gives.
                await self._of_project(project_id)
                reply = await self._api.request("GET", path)
            self._security_schemes[project_id] = None if reply.is_gone else reply.read(Identified)
        return self._security_schemes[project_id]

    async def _of_level(self, project_id: str, level_id: str) -> list[_Grant]:
        if not (scheme := await self._security_scheme(project_id)):
            return []
        path, query = f"{API}/issuesecurityschemes/{scheme.id}/members", {"issueSecurityLevelId": level_id}
        return [grant async for grant in every(self._api, path, Offsets[_Grant], query, may_be_gone=True)]

    async def _principals(self, project_id: str, holder: _Holder) -> Iterable[str]:
        """A holder of another type, such as a portal's customers, admits nobody."""
        value = holder.value or holder.parameter
        match holder.type:
            case "anyone":
                return [LICENSED]
            case "applicationRole" if not value:
                return [LICENSED]
            case "applicationRole" if value:
                return [GROUP + group for group in (await self._groups_by_application()).get(value, ())]
            case "group" if holder.value:  # its parameter is a name, which another group may take
                return [GROUP + holder.value]
            case "user" if value:
                return [USER + value]
            case "projectLead" if (lead := self._projects[project_id].lead) and lead.accountId:
                return [USER + lead.accountId]
            case "projectRole" if value and value.isdecimal():
                return await self._actors(project_id, value)
            case "reporter" | "assignee":
                return [_FIELD + holder.type]
            case "userCustomField" | "groupCustomField" if value:
                return [_FIELD + value]
        return []

    async def _actors(self, project_id: str, role_id: str) -> set[str]:
        if (project_id, role_id) not in self._roles:
            reply = await self._api.request("GET", f"{API}/project/{project_id}/role/{role_id}")
            actors = [] if reply.is_gone else reply.read(_Role).actors
            users = {USER + one.actorUser.accountId for one in actors if one.actorUser and one.actorUser.accountId}
            groups = {GROUP + one.actorGroup.groupId for one in actors if one.actorGroup and one.actorGroup.groupId}
            self._roles[project_id, role_id] = users | groups
        return self._roles[project_id, role_id]

    async def _groups_by_application(self) -> dict[str, set[str]]:
        if self._applications is None:
            applications = await self._api.get(f"{API}/applicationrole", RootModel[list[_Application]])
            self._applications = {
                one.key: {group.groupId for group in one.groupDetails if group.groupId} for one in applications.root
            }
        return self._applications
