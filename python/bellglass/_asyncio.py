"""The waits of `run_async`. Imported late, since asyncio is slow to load."""

from __future__ import annotations

import asyncio
from typing import Callable

from . import _native

# A limit can be exceeded without any descriptor becoming readable, so also poll at this interval.
_POLL_SECONDS = 0.1


async def start(launch: Callable[[], _native.Child]) -> _native.Child:
    """Launch on a thread. A launch cannot be interrupted, so a cancelled one is ended as soon as it is done."""
    started = asyncio.get_running_loop().run_in_executor(None, launch)
    try:
        return await asyncio.shield(started)
    except asyncio.CancelledError:
        started.add_done_callback(_kill)
        await asyncio.wait([started])
        raise


def _kill(started: asyncio.Future[_native.Child]) -> None:
    if not started.cancelled() and started.exception() is None:
        started.result().kill()
        started.result().wait(None)


async def finish(capture: _native.Capture) -> tuple[_native._OutcomeFields, bytes, bytes]:
    """Wait in the event loop itself, so that commands do not queue for threads."""
    loop = asyncio.get_running_loop()
    readable = asyncio.Event()
    loop.add_reader(capture.fileno(), readable.set)
    try:
        while (captured := capture.wait(0)) is None:
            readable.clear()
            timer = loop.call_later(_POLL_SECONDS, readable.set)
            try:
                await readable.wait()
            finally:
                timer.cancel()
        return captured
    finally:
        loop.remove_reader(capture.fileno())
