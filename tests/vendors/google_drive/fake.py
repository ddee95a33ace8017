"""Google's token endpoint, Drive API and Directory API, with small pages."""

import re
import secrets
import time
from collections import Counter
from functools import partial

import jwt
from aiohttp import web
from multidict import CIMultiDict

from freshdex.sources import Event
from freshdex.testing.faults import Faults
from tests.vendors.google_drive.discovery import parse_fields, select
from tests.vendors.google_drive.drive import NATIVE, Drive

SERVICE_ACCOUNT = "indexer@project.example.test"
ADMIN = "admin@example.test"
CUSTOMER = "C0test"

_METHODS = {
    "drive": "drives.get files.list files.get files.export permissions.list "
    "changes.getStartPageToken changes.list changes.watch channels.stop",
    "directory": "users.list groups.list members.list",
}


def error(status, reason, **more):
    cause = {"domain": "global", "reason": reason, "message": reason} | more
    return web.json_response({"error": {"code": status, "message": reason, "errors": [cause]}}, status=status)


class Google:
    page_size = 3

    def __init__(self, specification, public_key):
        self.drive = Drive()
        self.drive.on_entry = self._notify
        self.faults = Faults()
        self.public_key = public_key
        self.calls = Counter()
        self.violations = []
        self.before = {}
        """By method: runs first, and may answer in its place."""
        self.tokens = {}
        self.is_disabled = False
        self.delegates = True
        self.epoch = 0
        self.channels = {}
        self.events = []
        self.users = []
        self.groups = {}
        self.app = web.Application(middlewares=[self.faults.middleware])
        self.app.router.add_post("/token", self._token)
        for api, names in _METHODS.items():
            for name in names.split():
                document = specification[api]
                verb, path = document.method(name)["httpMethod"], document.path(name)
                self.app.router.add_route(verb, path, partial(self._serve, document, name))

    async def _token(self, request):
        form = await request.post()
        try:
            audience, options = "https://oauth2.googleapis.com/token", {"require": ["iat", "exp", "scope"]}
            claims = jwt.decode(
                form["assertion"],
                jwt.Key.load(self.public_key, "RS256"),
                options=options,
                audience=audience,
                issuer=SERVICE_ACCOUNT,
            )
        except jwt.PyJWTError:
            claims = None
        is_bearer_grant = form["grant_type"] == "urn:ietf:params:oauth:grant-type:jwt-bearer"
        if self.is_disabled or not is_bearer_grant or not claims or claims["exp"] - claims["iat"] > 3600:
            return web.json_response({"error": "invalid_grant"}, status=400)
        if "sub" in claims and not self.delegates:
            return web.json_response({"error": "unauthorized_client"}, status=401)
        self.tokens[token := secrets.token_hex(8)] = claims
        return web.json_response({"access_token": token, "expires_in": 3599, "token_type": "Bearer"})

    async def _serve(self, document, name, request):
        self.calls[name] += 1
        claims = self.tokens.get(request.headers.get("Authorization", "").removeprefix("Bearer "))
        if not claims or self.is_disabled:
            return error(401, "authError")
        if not set(claims["scope"].split()) & set(document.method(name)["scopes"]):
            return error(403, "insufficientPermissions")
        if name in _METHODS["directory"].split() and claims.get("sub") != ADMIN:
            return error(403, "forbidden")
        try:
            body = await request.json() if request.can_read_body else None
            document.check_request(name, request.query, body)
            asked = {**request.query, **request.match_info, "body": body}
            reply = self.before[name](asked) if name in self.before else None
            form = r"[0-9]{1,9}\.[0-9]{1,9}" if name.startswith("changes.") else "[0-9]{1,9}"
            if "pageToken" in asked and not re.fullmatch(form, asked["pageToken"]):
                return error(400, "invalid", location="pageToken", locationType="parameter")
            if reply is None:
                is_lost = "driveId" in request.query and not self._item(asked, "driveId")
                reply = error(404, "notFound") if is_lost else getattr(self, "_" + name.replace(".", "_"))(asked)
            if not isinstance(reply, dict):
                return reply
            document.check_reply(name, reply := select(reply, parse_fields(request.query.get("fields", ""))))
        except Exception as violation:
            self.violations.append(f"{name}: {violation!r}")
            raise
        return web.json_response(reply)

    def _item(self, asked, key="fileId"):
        item = self.drive.visible(asked[key])
        return item if item and (asked.get("supportsAllDrives") == "true" or not self.drive.drive_of(item)) else None

    def _page(self, key, items, asked):
        end = (start := int(asked.get("pageToken", 0))) + self.page_size
        return {key: items[start:end], "nextPageToken": str(end) if end < len(items) else None}

    def _drives_get(self, asked):
        item = self.drive.visible(asked["driveId"])
        return {"id": item.id, "name": item.name} if item else error(404, "notFound")

    def _files_list(self, asked):
        drive, search = self.drive, asked.get("q", "")
        assert re.fullmatch(r"(trashed = false( and )?)?(\(('[\w-]+' in parents( or )?)+\))?", search), search
        assert (asked["corpora"] == "drive") == ("driveId" in asked) == (asked["includeItemsFromAllDrives"] == "true")
        parents = set(re.findall(r"'(.+?)'", search))
        if parents - drive.items.keys():
            return error(404, "notFound")
        files = [
            drive.describe(item)
            for item in drive.items.values()
            if item.parent and (not parents or item.parent in parents) and drive.visible(item.id)
            if drive.drive_of(item) == asked.get("driveId")
        ]
        files = [file for file in files if not (file["trashed"] and "trashed" in search)]
        return self._page("files", files, asked) | {"incompleteSearch": False}

    def _files_get(self, asked):
        if not (item := self._item(asked)):
            return error(404, "notFound")
        if asked.get("alt") != "media":
            return self.drive.describe(item)
        if item.mime_type.startswith(NATIVE):
            return error(403, "fileNotDownloadable")
        return error(403, "cannotDownloadFile") if "download" in item.refuses else web.Response(body=item.content)

    def _files_export(self, asked):
        if not (item := self.drive.visible(asked["fileId"])):
            return error(404, "notFound")
        content = item.exports.get(asked["mimeType"])
        return error(403, "exportSizeLimitExceeded") if content is None else web.Response(body=content)

    def _permissions_list(self, asked):
        if not (item := self._item(asked)):
            return error(404, "notFound")
        if "permissions" in item.refuses:
            return error(403, "insufficientFilePermissions")
        return self._page("permissions", self.drive.permissions_of(item), asked)

    def _changes_getStartPageToken(self, asked):
        return {"startPageToken": f"{self.epoch}.{len(self.drive.logs[asked.get('driveId')])}"}

    def _changes_list(self, asked):
        log, (epoch, start) = asked.get("driveId"), map(int, asked["pageToken"].split("."))
        assert not log or asked["includeItemsFromAllDrives"] == "true"
        if epoch != self.epoch:
            return error(400, "invalid", location="pageToken", locationType="parameter")
        entries = self.drive.logs[log][start : start + self.page_size]
        end = start + len(entries)
        following = "nextPageToken" if end < len(self.drive.logs[log]) else "newStartPageToken"
        return {"changes": [self.drive.entry(log, item_id) for item_id in entries], following: f"{epoch}.{end}"}

    def _changes_watch(self, asked):
        channel, log = asked["body"], asked.get("driveId")
        if channel["id"] in self.channels:
            return error(400, "channelIdNotUnique")
        expiration = min(int(channel.get("expiration", 1000 * (time.time() + 3600))), 1000 * (time.time() + 604800))
        made = {"id": channel["id"], "resourceId": f"resource-{log}", "expiration": str(int(expiration))}
        self.channels[channel["id"]] = channel | made | {"log": log}
        self._send(self.channels[channel["id"]], "sync")
        return made

    def _channels_stop(self, asked):
        if self.channels.get(asked["body"]["id"], {}).get("resourceId") != asked["body"]["resourceId"]:
            return error(404, "notFound")
        del self.channels[asked["body"]["id"]]
        return web.Response(status=204)

    def _notify(self, log):
        for channel in self.channels.values():
            if channel["log"] == log:
                self._send(channel, "change")

    def _send(self, channel, state):
        headers = {"Channel-ID": channel["id"], "Channel-Token": channel["token"], "Resource-State": state}
        headers |= {"Resource-ID": channel["resourceId"], "Message-Number": str(len(self.events) + 1)}
        self.events.append(Event("POST", CIMultiDict({f"X-Goog-{key}": one for key, one in headers.items()}), {}, b""))

    def _users_list(self, asked):
        return self._page("users", [{"customerId": CUSTOMER} | one for one in self.users], asked)

    def _groups_list(self, asked):
        groups = [{"id": str(number), "email": address} for number, address in enumerate(self.groups)]
        return self._page("groups", groups, asked) if groups else {}

    def _members_list(self, asked):
        members = list(list(self.groups.values())[int(asked["groupKey"])])
        for member in members if asked.get("includeDerivedMembership") == "true" else ():
            members += self.groups.get(member.get("email"), [])
        return self._page("members", members, asked) if members else {}
