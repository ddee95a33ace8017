"""An answer comes after the work that it stands for is stored."""

from freshdex.bus import Bus
from freshdex.errors import TransientError
from freshdex.registry import hints


async def test_an_accepted_hint_survives_a_lost_message_and_a_crash(stack, monkeypatch):
    async def unavailable(*_):
        raise TransientError("NATS is not available")

    await stack.stop("reconciler")
    stack.write("a.md", "apple")
    with monkeypatch.context() as patch:
        patch.setattr(Bus, "_announce", unavailable)
        await stack.hint("a.md", wait=False)
    await stack.crash("query")
    await stack.start("query")
    assert (await stack.status())["pending"] == 1

    async def no_sweeps(*_):
        return []

    monkeypatch.setattr("freshdex.registry.schedule.due", no_sweeps)
    await stack.start("reconciler")
    await stack.shows("apple", "a.md")


async def test_a_hint_that_cannot_be_stored_is_not_acknowledged(stack, monkeypatch):
    async def unavailable(*_, **__):
        raise TransientError("Postgres is not available")

    monkeypatch.setattr(hints, "raise_wanted", unavailable)
    status, problem = await stack.request("POST", "/v1/hints", {"source": "docs", "ids": ["a.md"]})
    assert (status, problem["detail"]) == (503, "Postgres is not available")


async def test_searches_and_webhooks_keep_their_replicas_while_nats_is_away(on_cms, cms, monkeypatch):
    stack = await on_cms()
    with monkeypatch.context() as patch:
        patch.setattr("freshdex.bus.Bus.is_connected", False)
        assert [await stack.running[name].waiting_for() for name in ("detector", "worker")] == [
            None,
            "NATS is not available",
        ]
        cms.put("a", "apple")
        assert (await stack.hook("a"), await stack.found("apple")) == (200, set())
    await stack.shows("apple", "a")
