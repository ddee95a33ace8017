"""Gauges do not outlive what they were read from."""

import time

from freshdex.telemetry import metrics
from freshdex.telemetry.metrics import Gauge, Reading


def test_a_reading_that_is_not_renewed_vanishes():
    def values():
        return [one.value for one in metrics._observe(Gauge.HEALTHY, None)]

    metrics.show([Reading(Gauge.HEALTHY, 1, {"source": "docs"})], 0.5)
    assert values() == [1]
    time.sleep(0.6)
    assert values() == []
