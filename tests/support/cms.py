"""An in-house system that speaks the http source's protocol, and can misbehave on request."""

import asyncio
import base64
import hmac
import time
from contextlib import asynccontextmanager
from datetime import datetime
from email.utils import formatdate

import orjson
from aiohttp import web

from freshdex.testing.loopback import on_loopback


def new_secret(word):
    return "whsec_" + base64.b64encode(word.encode().ljust(24, b".")).decode()


SECRET = new_secret("current")


def signed(body, secret=SECRET, at=None):
    """Standard Webhooks headers, made without the library that checks them."""
    timestamp = str(int(at or time.time()))
    digest = hmac.digest(base64.b64decode(secret[6:]), f"msg_1.{timestamp}.".encode() + body, "sha256")
    signature = "v1," + base64.b64encode(digest).decode()
    return {"webhook-id": "msg_1", "webhook-timestamp": timestamp, "webhook-signature": signature}


class Cms:
    page_size = 1000

    def __init__(self):
        self.url = ""
        self.documents = {}
        self.modified = {}
        self.groups = {}
        self.log = []
        self.oldest_cursor = 0
        self.clock_offset = 0
        self.requests = []
        """The time, path and id of each."""
        self.in_progress = self.most_at_once = 0
        self.intercept = None

    @classmethod
    @asynccontextmanager
    async def running(cls):
        cms = cls()
        app = web.Application()
        app.router.add_get("/{path}", cms._handle)
        async with on_loopback(app) as cms.url:
            yield cms

    def put(self, doc_id, text, ago=0, **fields):
        self.log.append(doc_id)
        self.documents[doc_id] = {"id": doc_id, "version": len(self.log), "text": text, **fields}
        self.modified[doc_id] = time.time() + self.clock_offset - ago

    def delete(self, doc_id):
        self.log.append(doc_id)
        del self.documents[doc_id]

    def fetches(self, doc_id=None):
        return [at for at, path, asked in self.requests if path == "document" and doc_id in (None, asked)]

    def calls(self, path):
        return sum(path == called for _, called, _ in self.requests)

    async def _handle(self, request):
        path = request.match_info["path"]
        self.requests.append((time.monotonic(), path, request.query.get("id")))
        self.in_progress += 1
        self.most_at_once = max(self.most_at_once, self.in_progress)
        try:
            answer = self.intercept(path, request.query) if self.intercept else None
            answer = await answer if asyncio.iscoroutine(answer) else answer
            if answer is None:
                answer = getattr(self, f"_{path}")(request.query)
        finally:
            self.in_progress -= 1
        if isinstance(answer, web.Response):
            return answer
        headers = {"Date": formatdate(time.time() + self.clock_offset, usegmt=True)}
        if isinstance(answer, int):
            return web.Response(status=answer, headers=headers)
        return web.Response(body=orjson.dumps(answer), content_type="application/json", headers=headers)

    def _document(self, query):
        return self.documents.get(query["id"], 404)

    def _documents(self, query):
        since = datetime.fromisoformat(query["modified_since"]).timestamp() if "modified_since" in query else 0
        after = query.get("page_token", "")
        ids = sorted(doc_id for doc_id in self.documents if doc_id > after and self.modified[doc_id] >= since)
        page = ids[: self.page_size]
        return {
            "documents": [{"id": doc_id, "version": self.documents[doc_id]["version"]} for doc_id in page],
            "next_page_token": page[-1] if len(ids) > len(page) else None,
        }

    def _groups(self, query):
        names = sorted(self.groups)[int(query.get("page_token", 0)) :]
        return {
            "groups": [{"id": name, "members": self.groups[name]} for name in names[:1]],
            "next_page_token": len(self.groups) - len(names) + 1 if names[1:] else None,
        }

    def _changes(self, query):
        start = int(query.get("cursor", len(self.log)))
        if start < self.oldest_cursor:
            return 410
        ids = self.log[start : start + self.page_size]
        return {"ids": ids, "cursor": str(start + len(ids)), "has_more": start + len(ids) < len(self.log)}
