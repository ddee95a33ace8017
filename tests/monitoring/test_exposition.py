from prometheus_client import CollectorRegistry, Counter, generate_latest

from freshdex.telemetry.exposition import merged
from tests.support.prometheus import promtool
from tests.support.up import samples


def test_a_sources_odd_name_survives_the_merge():
    name = 'Büro "a\\n", #b=\\'
    Counter("hints", "Hints", ["source"], registry=(registry := CollectorRegistry())).labels(name).inc()

    text = merged(dict.fromkeys(("detector", "reconciler"), generate_latest(registry))).decode()

    promtool("check", "metrics", text=text)
    assert [one.labels["source"] for one in samples(text) if one.name == "hints_total"] == [name] * 2
