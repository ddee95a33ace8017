"""What the OTEL_ variables switch on, shown with a service that still waits for its servers."""

import socket
import time
from contextlib import asynccontextmanager

import aiohttp
import pytest

from tests.support.collector import Collector
from tests.support.command import Command, run
from tests.support.toml import write_config
from tests.support.waiting import Gate, eventually


@pytest.fixture
async def collector():
    async with Collector.running() as running:
        yield running


@pytest.fixture
def detector(tmp_path):
    """Runs one that has answered a webhook."""

    @asynccontextmanager
    async def running(**env):
        async with Command.running("serve", "detector", cwd=tmp_path, env=env) as command:

            async def answers():
                try:
                    return await command.request("POST", "/v1/hooks/docs")
                except aiohttp.ClientConnectorError:
                    return False

            await eventually(answers)
            yield command
        assert command.process.returncode == 0, command.output

    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{not_listening.getsockname()[1]}"
        write_config(tmp_path, {"servers": {"postgres": f"postgresql://{address}/none", "nats": f"nats://{address}"}})
        yield running


@pytest.mark.parametrize(
    ("variables", "has_spans", "has_metrics"),
    [
        ({"OTEL_EXPORTER_OTLP_ENDPOINT": "{}"}, True, True),
        ({"OTEL_EXPORTER_OTLP_ENDPOINT": "{}", "OTEL_METRICS_EXPORTER": "none"}, True, False),
        ({"OTEL_EXPORTER_OTLP_ENDPOINT": "{}", "OTEL_TRACES_EXPORTER": "none"}, False, True),
    ],
)
async def test_what_is_switched_on_is_flushed_at_shutdown(detector, collector, variables, has_spans, has_metrics):
    env = {name: value.format(collector.url) for name, value in variables.items()}
    async with detector(**env, OTEL_BSP_SCHEDULE_DELAY="60000"):
        assert not collector.spans + collector.points
    assert len(collector.named("POST /v1/hooks/{source}")) == has_spans
    assert collector.total("freshdex.webhooks.refused", status="503") == has_metrics
    # A webhook that is not traced is not timed either.
    assert collector.total("freshdex.request.duration") == (has_spans and has_metrics)


async def test_replicas_are_told_apart(detector, collector):
    env = {"OTEL_EXPORTER_OTLP_METRICS_ENDPOINT": f"{collector.url}/v1/metrics", "OTEL_TRACES_EXPORTER": "none"}
    async with detector(**env), detector(**env):
        pass
    assert len({point.instance for point in collector.points}) == 2


async def test_a_collector_that_never_answers_does_not_hold_up_a_shutdown(detector, collector):
    collector.intercept = (silence := Gate()).hold
    async with detector(OTEL_EXPORTER_OTLP_ENDPOINT=collector.url, OTEL_EXPORTER_OTLP_TIMEOUT="60"):
        stopped_at = time.monotonic()
    assert time.monotonic() - stopped_at < 8
    assert silence.arrivals == 2


@pytest.mark.usefixtures("detector")
async def test_a_wrong_interval_is_named_without_a_traceback(collector, tmp_path):
    env = {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url, "OTEL_METRIC_EXPORT_INTERVAL": "0"}
    status, _, errors = await run("serve", "detector", cwd=tmp_path, env=env)
    assert status != 0
    assert "OTEL_ variable for metrics" in errors
    assert "Traceback" not in errors
