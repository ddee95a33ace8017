"""Lets the benchmark call a peer's functions: a JSON line in, and a JSON line out."""

import asyncio
import inspect
import json
import os
import sys
from collections.abc import Callable

SETTINGS = json.loads(sys.argv[1])


async def serve(*functions: Callable[..., object]) -> None:
    by_name = {function.__name__: function for function in functions}
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # what a library prints is no answer
    print("ready", file=answers, flush=True)
    while line := await asyncio.to_thread(sys.stdin.readline):
        name, *arguments = json.loads(line)
        answer = by_name[name](*arguments)
        print(json.dumps(await answer if inspect.isawaitable(answer) else answer), file=answers, flush=True)
