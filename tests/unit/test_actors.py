import asyncio
import time
from functools import partial

import pytest

from freshdex.actors import Pool, Supervisor
from freshdex.domain import Lane
from freshdex_detector.bursts import BurstGate
from tests.support.waiting import Gate, eventually


async def test_an_actor_that_fails_is_restarted():
    starts = []

    async def flaky():
        starts.append(1)
        if len(starts) < 3:
            raise OSError("not yet")

    async with Supervisor.running() as supervisor:
        supervisor.spawn("flaky", flaky)
        await eventually(lambda: len(starts) == 3)


async def test_shutdown_lets_jobs_finish_and_cancels_those_that_do_not():
    finished = []

    async def job(seconds):
        await asyncio.sleep(seconds)
        finished.append(seconds)

    async with Supervisor.running() as supervisor:
        supervisor.drain_seconds = 0.3
        supervisor.start_job("quick", job(0.05))
        supervisor.start_job("endless", job(3600))
    assert finished == [0.05]


async def test_urgent_letters_go_first_and_bulk_still_gets_turns():
    order = []

    async def note(lane):
        order.append(lane)

    async with Supervisor.running() as supervisor:
        pool = Pool(supervisor, "pool", 1)
        await asyncio.gather(*(pool.ask(lane, partial(note, lane)) for lane in [Lane.BULK] * 2 + [Lane.URGENT] * 40))
    first, second = (index for index, lane in enumerate(order) if lane is Lane.BULK)
    assert 0 < first < second < 40


async def test_a_pool_full_of_bulk_work_still_answers_a_live_edit():
    gate = Gate()
    async with Supervisor.running() as supervisor:
        pool = Pool(supervisor, "pool", 2)
        bulk = asyncio.gather(*(pool.ask(Lane.BULK, gate.hold) for _ in range(5)))
        await gate.reached(2)
        assert await pool.compute(Lane.NORMAL, lambda: 7) == 7
        with pytest.raises(ZeroDivisionError):
            await pool.compute(Lane.NORMAL, lambda: 1 // 0)
        assert gate.arrivals == 2
        gate.open()
        await bulk


def test_a_burst_waits_and_a_lone_edit_beside_it_does_not():
    now = 0.0
    gate = BurstGate(lambda: now)
    assert gate.live([("import", str(number)) for number in range(500)] + [("policy", "a")]) == {"a"}
    passed = 0
    for number in range(5000):
        now += 0.001
        passed += len(gate.live([(f"import{number % 20}", str(number))]))
    assert passed < 40
    assert gate.live([("policy", "b")]) == {"b"}
    now += 1
    assert gate.live([("import1", "1")]) == {"1"}


async def test_bulk_work_gives_way_to_a_live_edit_but_not_to_an_endless_run_of_them():
    async with Supervisor.running() as supervisor:
        pool = Pool(supervisor, "pool", 1)
        supervisor.right_of_way.claim()
        bulk = asyncio.create_task(pool.compute(Lane.BULK, time.monotonic))
        started = time.monotonic()
        for _ in range(3000):
            if not bulk.done():
                supervisor.right_of_way.claim()
                await asyncio.sleep(0.001)
        assert bulk.done()
        assert bulk.result() > started + 0.03
