import json
from contextlib import suppress

import pytest
from pydantic import ValidationError

from freshdex.errors import MalformedEventError, ReadersUnknownError, SourceUnavailableError, UnauthenticatedError
from freshdex.sources import Changes, Event
from freshdex.testing.conformance import text_of
from freshdex.testing.faults import not_found
from freshdex.testing.mirror import Mirror
from tests.vendors.atlassian.scenarios import AtlassianScenarios, readers
from tests.vendors.atlassian.schemas import departures
from tests.vendors.jira.account import running, webhook
from tests.vendors.jira.fake import adf, holder

LICENSED = {"ana", "ben", "cy", "dee", "eve"}


@pytest.fixture
async def subject(tmp_path):
    async with running(tmp_path) as account:
        yield account


class TestJira(AtlassianScenarios):
    pass


async def test_the_published_signature_is_accepted(subject):
    source = subject.configured(webhook_secret=["an older one", "It's a Secret to Everybody"])
    headers = {"X-Hub-Signature": "sha256=a4771c39fbe90f317c7824e83ddef3caae9cb3d976c214ace1f2937e133263c9"}
    with pytest.raises(MalformedEventError):
        await source.receive(Event("POST", headers, {}, b"Hello World!"))
    with pytest.raises(UnauthenticatedError):
        await source.receive(Event("POST", headers, {}, b"Hello World?"))


async def test_a_search_that_answers_200_to_an_expired_token_fails(subject):
    await subject.cut_off()
    with pytest.raises(SourceUnavailableError, match="answered 200 to a failed login"):
        await subject.source.feed.read(None)


async def test_a_poll_finds_an_edit_within_its_minute_in_a_zone_behind_utc(subject):
    source, minute = subject.configured(overlap=0), 1_800_000_000
    subject.add().updated = minute - 1
    (issue := subject.add()).updated = minute + 40
    page = await source.feed.read(json.dumps([minute + 30, None, None]))
    assert [one.id for one in page.listed] == [issue.id]


@pytest.mark.parametrize(
    ("grant", "expected"),
    [
        (holder("anyone"), LICENSED),
        (holder("applicationRole"), LICENSED),
        (holder("applicationRole", "jira-software"), LICENSED),
        (holder("applicationRole", "jira-servicedesk"), set()),
        (holder("group", "staff"), {"ana", "ben", "cy"}),
        (holder("group", "deleted"), set()),
        (holder("user", "dee"), {"dee"}),
        (holder("projectLead"), {"eve"}),
        (holder("reporter"), {"cy"}),
        (holder("assignee"), {"ben"}),
        (holder("userCustomField", "customfield_2"), {"dee"}),
        (holder("groupCustomField", "customfield_3"), {"ana"}),
        (holder("sd.customer.portal.only"), set()),
    ],
)
async def test_each_holder_admits_its_people_to_a_project_and_to_a_level(subject, grant, expected):
    subject.groups["leads"] = {"ana"}
    fields = {
        "assignee": {"accountId": "ben"},
        "customfield_2": [{"accountId": "dee"}],
        "customfield_3": {"groupId": "leads"},
    }
    subject.browsers |= {"ENG": [grant], "OPS": [holder("anyone")]}
    subject.levels["50"] = [grant]
    assert await readers(subject, subject.add(fields=fields).id) == expected
    assert await readers(subject, subject.add(fields=fields, project="OPS", level="50").id) == expected


async def test_a_level_narrows_and_never_widens(subject):
    subject.levels["50"] = [*(holder("user", name) for name in ("bot", "dee", "eve", "ben")), holder("reporter")]
    assert await readers(subject, subject.add(level="50", reporter="ana").id) == {"ana", "ben"}
    assert await readers(subject, subject.add(level="50", reporter="dee").id) == {"ben"}
    assert await readers(subject, subject.add(level="51").id) == set()


async def test_a_hidden_security_field_admits_nobody_where_there_are_levels(subject):
    subject.hidden_fields.add("security")
    assert await readers(subject, subject.add(level="50").id) == set()
    subject.levels.clear()
    assert await readers(subject, subject.add().id) == {"ana", "ben", "cy"}


async def test_a_passing_404_does_not_open_an_issue_whose_security_field_is_hidden(subject):
    subject.hidden_fields.add("security")
    await (mirror := Mirror(subject.source)).fetch([subject.add(level="50").id])
    before = subject.faults.requests
    await mirror.list_groups()
    for first in range(subject.faults.requests - before):
        with subject.faults.spoiling(not_found, first, 1), suppress(SourceUnavailableError):
            await mirror.list_groups()
        assert not mirror.holding("", subject.reader), first


async def test_a_role_in_a_level_is_the_role_in_that_project(subject):
    subject.browsers["OPS"], subject.actors["OPS"] = [holder("anyone")], [{"actorUser": {"accountId": "dee"}}]
    subject.levels["50"] = [holder("projectRole", "7")]
    assert await readers(subject, subject.add(level="50").id) == {"ana", "ben", "cy"}
    assert await readers(subject, subject.add(level="50", project="OPS").id) == {"dee"}


async def test_a_restriction_in_a_team_managed_project_admits_nobody(subject):
    issue = subject.add(fields={"issuerestriction": {"issuerestrictions": {}}})
    assert await readers(subject, issue.id) == {"ana", "ben", "cy"}
    issue.fields["issuerestriction"]["issuerestrictions"]["projectrole"] = [{"restrictionValue": "7"}]
    with pytest.raises(ReadersUnknownError):
        await subject.source.fetch(issue.id)


async def test_every_page_of_comments_is_read_and_restricted_ones_are_left_out(subject):
    comments = [
        {"body": adf("secret"), "visibility": {"type": "role", "value": "Administrators"}},
        {"body": adf("internal"), "jsdPublic": False},
        {"body": adf("First")},
        {"body": adf("Last"), "jsdPublic": True},
    ]
    issue = subject.add("It <breaks>", comments=comments, fields={"customfield_1": adf("A cable")})
    document = await subject.source.fetch(issue.id)
    comment = "## Comment by Ben, 1970-01-01"
    assert text_of(document).split("\n\n")[1:] == [
        *(f"ENG-{issue.id}", "text", "## Root cause", "A cable"),
        *(comment, "First", comment, "Last"),
    ]
    assert (document.title, document.metadata["status"]) == (f"ENG-{issue.id}: It <breaks>", "Open")


async def test_an_issue_costs_one_request(subject):
    assert await subject.source.fetch(subject.add(level="50").id)
    assert subject.faults.requests == 1


async def test_an_event_from_another_project_costs_a_fetch_only_if_the_issue_was_ours(subject):
    issue = subject.add()
    await (mirror := Mirror(subject.source)).start()
    await subject.events()
    before = subject.faults.requests
    subject.add(project="HR")
    await mirror.receive(await subject.events())
    assert subject.faults.requests == before
    subject.change(issue.id, project="HR")
    await mirror.receive(await subject.events())
    assert not mirror.documents


@pytest.mark.parametrize(
    ("event", "changes"),
    [
        (webhook("comment_deleted", issue={"id": "5"}), Changes(["5"])),
        (webhook("project_soft_deleted", project={"id": 1, "key": "ENG"}), Changes(gap=True)),
        (webhook("project_deleted", project={"id": 3, "key": "HR"}), Changes()),
        (webhook("sprint_started"), Changes()),
    ],
)
async def test_other_events(subject, event, changes):
    assert (await subject.source.receive(event)).changes == changes


async def test_a_key_cannot_change_the_query(subject):
    with pytest.raises(ValidationError):
        subject.configured(projects=['ENG") OR project in ("HR'])


@pytest.mark.parametrize("path", ["/permissionscheme", "/9/members", "/applicationrole"])
async def test_doctor_names_the_missing_permission(subject, path):
    subject.refused.add(path)
    finding = (await subject.source.diagnose())[-1]
    assert (finding.level, "Administer Jira" in finding.remedy) == ("fail", True)


async def test_requests_and_replies_fit_the_schemas(subject):
    for _ in range(4):
        subject.add(level="50", comments=[{"body": adf("text")}] * 4)
    await Mirror(subject.source).start()
    subject.exchanges.append({"method": "GET", "path": "/rest/api/3/myself", "names": ["wrong"], "reply": {}})
    assert await departures("jira.js@6.6.0", ["cloud/api"], subject.exchanges) == ["/rest/api/3/myself takes no wrong"]
