"""An event loop whose clock jumps over every wait, for code that only keeps time."""

import asyncio
import selectors

import anyio


class _Jumping(selectors.DefaultSelector):
    now = 0.0

    def select(self, timeout=None):
        assert timeout is not None, "every task waits, and nothing will wake one"
        self.now += timeout and timeout + 1e-9
        return super().select(0)


class _Loop(asyncio.SelectorEventLoop):
    def __init__(self):
        super().__init__(_Jumping())

    def time(self):
        return self._selector.now


def simulate(function, *arguments):
    return anyio.run(function, *arguments, backend_options={"loop_factory": _Loop})
