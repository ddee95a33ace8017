"""Every instrument, so that the names are in one place."""

from opentelemetry import metrics

_meter = metrics.get_meter("freshdex")

hints = _meter.create_counter("freshdex.hints", description="Hints stored, by source and trigger")
observations = _meter.create_counter("freshdex.observations", description="Fetches, by source and outcome")
publications = _meter.create_counter("freshdex.publications", description="Publications, by source and outcome")
embeddings = _meter.create_counter("freshdex.embeddings", description="Vectors used: spent, or saved by the cache")
drift = _meter.create_counter("freshdex.drift", description="Differences found by sweeps, by source and kind")
actor_restarts = _meter.create_counter("freshdex.actor.restarts", description="Actors restarted after a failure")
request_duration = _meter.create_histogram(
    "freshdex.request.duration",
    unit="s",
    description="Time to answer an HTTP request, by route and status",
    explicit_bucket_boundaries_advisory=[0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10],
)
