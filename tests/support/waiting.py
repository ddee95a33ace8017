import asyncio
import inspect
import time


async def eventually(probe, timeout=30.0):
    """The probe's first true result. The limit only keeps a broken test from hanging."""
    deadline = time.monotonic() + timeout
    while True:
        result = probe()
        if result := await result if inspect.isawaitable(result) else result:
            return result
        assert time.monotonic() < deadline, f"never true: {inspect.getsource(probe).strip()}"
        await asyncio.sleep(0.01)


class Gate:
    """Holds calls at one point, to force an interleaving."""

    def __init__(self):
        self.arrivals = 0
        self._open = asyncio.Event()

    async def hold(self, *_):
        self.arrivals += 1
        await self._open.wait()

    async def reached(self, arrivals=1):
        await eventually(lambda: self.arrivals >= arrivals)

    def open(self):
        self._open.set()

    @classmethod
    def around(cls, monkeypatch, owner, name, *, after=False, first_only=True):
        """Holds the first call of an async function, before it runs or after."""
        gate, real = cls(), getattr(owner, name)
        calls = 0

        async def gated(*args, **kwargs):
            nonlocal calls
            calls += 1
            held = calls == 1 or not first_only
            if held and not after:
                await gate.hold()
            result = await real(*args, **kwargs)
            if held and after:
                await gate.hold()
            return result

        monkeypatch.setattr(owner, name, gated)
        return gate
