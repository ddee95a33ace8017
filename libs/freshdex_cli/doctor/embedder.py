"""Has the embedder embed one word."""

import time
from collections.abc import AsyncIterator

from freshdex.config import Config
from freshdex.domain import describe_duration
from freshdex.embedders import LocalSettings, open_embedder
from freshdex.errors import TransientError
from freshdex.runtime.context import chunk_size_problem
from freshdex_cli.doctor.findings import Check, Finding


def check(config: Config) -> Check:
    keys = "model" if isinstance(config.embedder, LocalSettings) else "url, model, api_key and dimensions"
    return Check("embedder", _embed(config), f"Check {keys} under [embedder].")


async def _embed(config: Config) -> AsyncIterator[Finding]:
    settings = config.embedder
    try:
        embedder = await open_embedder(settings, settings.dimensions)
    except TransientError:  # only a download raises this, and downloads are switched off
        if isinstance(settings, LocalSettings) and settings.is_default:
            yield Finding("ok", f"the first start will download {settings.model}")
        else:
            remedy = "The first start downloads it. Check again after that."
            yield Finding("warn", f"{settings.model} is not on this machine, so it was not tried", remedy)
        return
    try:
        started = time.monotonic()
        dimensions = (await embedder.embed(["freshdex"])).shape[1]
        took = describe_duration(time.monotonic() - started)
    finally:
        await embedder.close()
    yield Finding("ok", f"{settings.model}: {dimensions} dimensions, answered in {took}")
    if problem := chunk_size_problem(embedder, config.chunking.max_tokens):
        yield Finding("fail", problem, "Change it under [chunking].")
