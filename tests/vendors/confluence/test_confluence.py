import pytest

from freshdex.errors import MalformedEventError, ReadersUnknownError, SourceUnavailableError, TooLargeError
from freshdex.testing.conformance import listing
from freshdex.testing.faults import not_found, server_error
from freshdex.testing.mirror import Mirror
from tests.vendors.atlassian.scenarios import AtlassianScenarios, readers
from tests.vendors.atlassian.schemas import departures
from tests.vendors.confluence.account import hook, running


@pytest.fixture
async def subject(tmp_path):
    async with running(tmp_path) as account:
        yield account


class TestConfluence(AtlassianScenarios):
    announces_unshares = False


async def test_a_reader_must_pass_the_space_and_every_ancestor(subject):
    subject.groups["leads"] = {"bot", "ana", "ben", "dee"}
    top = subject.add("folder", groups=["leads"])
    middle = subject.add(parent=top, users=["bot", "ben", "cy", "dee"])
    page = subject.add(parent=subject.add(parent=middle))
    file = subject.add("attachment", "notes.txt", parent=page)
    assert await readers(subject, page.doc_id) == await readers(subject, file.doc_id) == {"ben"}


async def test_leaving_a_group_of_a_restriction_needs_no_fetch(subject):
    subject.groups["leads"] = {"bot", "ana"}
    page = subject.add(groups=["leads"])
    await (mirror := Mirror(subject.source)).start()
    assert mirror.holding("text", subject.reader) == {page.doc_id}
    subject.groups["leads"].remove("ana")
    await mirror.list_groups()
    assert not mirror.holding("text", subject.reader)


async def test_a_404_for_the_list_of_groups_does_not_say_that_there_are_none(subject):
    directory = subject.source._directory(subject.source._api, {})
    with subject.faults.spoiling(not_found, 0, 1), pytest.raises(SourceUnavailableError):
        await directory.people()


async def test_a_restriction_counts_beyond_the_first_page_of_ancestors_and_of_users(subject):
    page = subject.add(users=["bot", "dee", "eve", "ana"])
    for _ in range(30):
        page = subject.add(parent=page)
    assert await readers(subject, page.doc_id) == {"ana"}


async def test_an_ancestor_whose_restriction_cannot_be_read_admits_nobody(subject):
    page = subject.add(parent=subject.add(status="draft"))
    with pytest.raises(ReadersUnknownError):
        await subject.source.fetch(page.doc_id)


async def test_roles_grant_access_but_never_to_the_public_or_to_guests(subject):
    page = subject.add()
    subject.permissions["ENG"] = []
    subject.roles = {
        "ENG": [("USER", "dee", "viewer"), ("USER", "eve", "blind"), ("ACCESS_CLASS", "anonymous-users", "viewer")]
    }
    assert await readers(subject, page.doc_id) == {"dee"}
    subject.roles["ENG"].append(("ACCESS_CLASS", "all-licensed-users", "viewer"))
    subject.guests.add("eve")
    assert await readers(subject, page.doc_id) == {"ana", "ben", "cy", "dee"}


@pytest.mark.parametrize("archived", [False, True])
async def test_what_is_listed_is_what_can_be_fetched(subject, archived):
    posts = [subject.add(), subject.add("blogpost"), subject.add(status="archived")]
    posts += [subject.add(status="trashed"), subject.add(status="draft"), subject.add(space="HR")]
    files = [subject.add("attachment", "notes.txt", parent=post) for post in posts]
    others = [subject.add("attachment", "a.png", parent=posts[0])]
    others.append(subject.add("attachment", "b.txt", parent=posts[0], status="trashed"))
    source = subject.configured(archived=archived)
    fetched = {one.doc_id: found.version for one in posts + files + others if (found := await source.fetch(one.doc_id))}
    assert fetched == await listing(source)
    assert fetched.keys() == {one.doc_id for one in posts[: 2 + archived] + files[: 2 + archived]}


async def test_an_attachment_is_found_only_under_its_own_page(subject):
    file = subject.add("attachment", "notes.txt", "secret", parent=subject.add(users=["bot"]))
    assert (await subject.source.fetch(file.doc_id)).content == b"secret"
    assert await subject.source.fetch(f"{subject.add().doc_id}/{file.id}") is None
    assert await subject.configured(attachments=False).fetch(file.doc_id) is None
    with pytest.raises(TooLargeError):
        await subject.configured(max_size=3).fetch(file.doc_id)


async def test_a_poll_finds_attachments_and_stops_at_what_is_old(subject):
    for _ in range(10):
        (page := subject.add()).modified -= 3600
    await (mirror := Mirror(subject.source)).start()
    before = subject.faults.requests
    await mirror.poll()
    assert subject.faults.requests - before == 4
    file = subject.add("attachment", "notes.txt", parent=page)
    await mirror.poll()
    assert file.doc_id in mirror.documents


async def test_a_hook_for_a_subtree_reaches_descendants_and_their_attachments(subject):
    top = page = subject.add()
    for _ in range(5):
        page = subject.add(parent=page)
    subject.add("attachment", "notes.txt", parent=page)
    await (mirror := Mirror(subject.source)).start()
    assert len(mirror.holding("text", subject.reader)) == 7
    top.parent = subject.add("folder", users=["bot"])
    await mirror.receive([hook(top.doc_id, subtree=True)])
    assert not mirror.holding("text", subject.reader)
    with subject.faults.spoiling(server_error, 0):
        assert (await subject.source.receive(hook(top.doc_id, subtree=True))).changes.missing == [top.doc_id]


async def test_a_hook_cannot_change_the_query(subject):
    with pytest.raises(MalformedEventError):
        await subject.source.receive(hook("page/1 or space = HR", subtree=True))


async def test_doctor_names_what_is_refused(subject):
    subject.refused.add("/membersByGroupId")
    assert "membersByGroupId answered 403" in (await subject.source.diagnose())[-1].message
    subject.refused.add("/attachments")
    assert [(one.level, one.message) for one in await subject.source.diagnose()] == [
        ("fail", "/wiki/api/v2/attachments answered 403")
    ]


async def test_requests_and_replies_fit_the_schemas(subject):
    subject.roles = {"ENG": [("GROUP", "staff", "viewer")]}
    page = subject.add(parent=subject.add(parent=subject.folder, users=["bot"], groups=["staff"]))
    for post in (page, subject.add("blogpost"), subject.add(), subject.add()):
        subject.add("attachment", "notes.txt", parent=post)
    await (mirror := Mirror(subject.source)).start()
    await mirror.receive([hook(page.parent.doc_id, subtree=True)])
    await subject.source.diagnose()
    subject.exchanges.append({"method": "GET", "path": "/wiki/api/v2/pages", "names": ["wrong"], "reply": {}})
    found = await departures("confluence.js@3.2.0", ["v1/api", "v2/api"], subject.exchanges)
    assert found == ["/wiki/api/v2/pages takes no wrong"]


async def test_a_page_that_is_refused_keeps_its_version_so_that_sweeps_pass_it(subject):
    doc_id = await subject.put("a", "text")
    version = (await subject.source.fetch(doc_id)).version
    subject.at(doc_id).body = "<div>" * 1000
    with pytest.raises(TooLargeError) as refused:
        await subject.source.fetch(doc_id)
    assert refused.value.version == version
