"""Signed webhooks of vendors name changes or are malformed, and a damaged signature proves nothing."""

import hmac
import json
import re
import time
from contextlib import suppress
from urllib.parse import quote_plus

import orjson
import pytest
from hypothesis import strategies as st

from freshdex.errors import MalformedEventError, TransientError, UnauthenticatedError
from freshdex.sources.confluence import ConfluenceSource
from freshdex.sources.confluence.settings import ConfluenceSettings
from freshdex.sources.github.hooks import moves_branch
from freshdex.sources.github.settings import GithubSettings
from freshdex.sources.http import HttpSettings, HttpSource
from freshdex.sources.jira import JiraSource
from freshdex.sources.jira.settings import JiraSettings
from freshdex.sources.notes import NotesInMemory
from freshdex.sources.notion.events import changes_in
from freshdex.sources.notion.settings import NotionSettings
from freshdex.sources.sharepoint import notifications
from freshdex.sources.slack import SlackSettings, SlackSource
from freshdex.sources.triggers import Event
from tests.limits.fuzzing import bodies, damaged, fuzz
from tests.support import cms

SECRET = "s3cret"
PAGE = "aaaaaaaa-aaaa-aaaa-aaaa-aaaaaaaaaaaa"
MESSAGE = {"type": "message", "channel": "C12345678", "ts": "1767225600.000100", "user": "U1", "text": "apple"}
HAPPENINGS = [
    MESSAGE,
    MESSAGE | {"subtype": "message_deleted", "deleted_ts": MESSAGE["ts"], "previous_message": MESSAGE},
    {"type": "channel_rename", "channel": {"id": "C12345678"}},
    {"type": "user_change", "user": {"id": "U1", "team_id": "T12345678", "profile": {"email": "ana@a.test"}}},
]
PUSH = {"ref": "refs/heads/main", "repository": {"full_name": "a/b"}}
SITE = {"url": "https://a.test", "email": "ana@a.test", "api_token": "a", "webhook_secret": SECRET}
ISSUE = {"id": "10", "fields": {"project": {"key": "ENG"}}}
JIRA = [
    {"webhookEvent": "jira:issue_updated", "issue": ISSUE},
    {"webhookEvent": "jira:issue_deleted", "issue": ISSUE},
    {"webhookEvent": "project_deleted", "project": {"key": "ENG"}},
]


def signature(signed, prefix="sha256="):
    return prefix + hmac.digest(SECRET.encode(), signed, "sha256").hex()


@fuzz(100, body=bodies(*({"type": "event_callback", "event": one} for one in HAPPENINGS)))
async def test_an_event_of_slack_names_threads_of_its_channels(body):
    source = SlackSource(SlackSettings(token="xoxb-1", team="T12345678", channels=["C12345678"], webhook_secret=SECRET))
    now = str(int(time.time()))
    headers = {"X-Slack-Request-Timestamp": now, "X-Slack-Signature": signature(f"v0:{now}:".encode() + body, "v0=")}
    with suppress(MalformedEventError):
        changes = (await source.receive(Event("POST", headers, {}, body))).changes
        assert all(one.startswith("C12345678/") for one in (*changes.touched, *changes.missing, *changes.prefixes))


@fuzz(body=bodies({"type": "page.deleted", "entity": {"id": PAGE, "type": "page"}}))
async def test_an_event_of_notion_names_at_most_one_page(body):
    settings = NotionSettings(token="a", pages=[PAGE], readers=["ana"], webhook_secret=SECRET)
    event = Event("POST", {"X-Notion-Signature": signature(body)}, {}, body)
    with suppress(MalformedEventError):
        changes = await changes_in(event, settings, NotesInMemory())
        assert len([*changes.touched, *changes.missing]) <= 1


@fuzz(body=bodies(PUSH) | damaged(b"payload=" + quote_plus(orjson.dumps(PUSH)).encode()))
def test_only_a_push_to_the_branch_moves_it(body):
    settings = GithubSettings(repository="a/b", readers=["ana"], token="a", webhook_secret=SECRET)
    event = Event("POST", {"X-Hub-Signature-256": signature(body), "X-GitHub-Event": "push"}, {}, body)
    with suppress(MalformedEventError):
        assert not moves_branch(event, settings) or b"main" in body


@fuzz(100, body=bodies(*JIRA))
async def test_an_event_of_jira_names_issues_by_number(body):
    source = JiraSource(JiraSettings(projects=["ENG"], **SITE))
    with suppress(MalformedEventError):
        changes = (await source.receive(Event("POST", {"X-Hub-Signature": signature(body)}, {}, body))).changes
        assert all(re.fullmatch("[0-9]+", one) for one in (*changes.touched, *changes.missing, *changes.prefixes))


@fuzz(100, body=bodies({"id": "page/10", "subtree": True}, {"id": "blogpost/10"}))
async def test_an_event_of_confluence_puts_only_a_number_into_its_search(body):
    async def request(_method, _path, query):
        assert re.fullmatch("type = page and ancestor = [0-9]+", query["cql"])
        raise TransientError("away")

    source = ConfluenceSource(ConfluenceSettings(spaces=["ENG"], **SITE))
    source._api.request = request
    with suppress(MalformedEventError):
        changes = (await source.receive(Event("POST", {"X-Freshdex-Token": SECRET}, {}, body))).changes
        (named,) = (*changes.touched, *changes.missing)
        assert re.fullmatch("(page|blogpost)/[0-9]+", named)


@fuzz(100, body=bodies({"value": [{"clientState": SECRET, "resource": "/drives/b!a/root"}, {"clientState": "old"}]}))
async def test_a_notification_of_sharepoint_wakes_drives_only_with_the_secret(body):
    notes = NotesInMemory()
    with suppress(MalformedEventError, UnauthenticatedError):
        await notifications.receive(Event("POST", {}, {}, body), [SECRET], notes)
        assert f'"{SECRET}"'.encode() in body
    assert all(re.fullmatch("[A-Za-z0-9!_-]+", drive) for drive in await notifications.take_woken(notes))


@fuzz(100, body=bodies({"ids": ["a", "b/c"]}))
async def test_an_event_of_an_http_source_names_ids_as_they_were_sent(body):
    source = HttpSource(HttpSettings(url="https://a.test", webhook_secret=cms.SECRET))
    with suppress(MalformedEventError, UnauthenticatedError):  # the verifier refuses what is not UTF-8
        changes = (await source.receive(Event("POST", cms.signed(body), {}, body))).changes
        for named, sent in zip(changes.touched, json.loads(body)["ids"], strict=True):
            assert named == sent or isinstance(sent, int | float)


@fuzz(100, header=st.sampled_from(["webhook-id", "webhook-timestamp", "webhook-signature"]), data=st.data())
async def test_no_header_makes_up_for_a_signature_of_another_body(header, data):
    source = HttpSource(HttpSettings(url="https://a.test", webhook_secret=cms.SECRET))
    headers = cms.signed(b"another")
    headers[header] = data.draw(damaged(cms.signed(b"another", at=1_767_225_600)[header]))
    with pytest.raises(UnauthenticatedError):
        await source.receive(Event("POST", headers, {}, b'{"ids": ["a"]}'))
