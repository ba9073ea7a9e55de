"""Commands under asyncio. Imported late, since asyncio is slow to load."""

from __future__ import annotations

import asyncio
import contextlib
import os
import signal
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from . import _arguments, _native
from ._errors import SettingsError
from ._started import Started

_T = TypeVar("_T")


async def in_thread(work: Callable[[], _T]) -> _T:
    """The work cannot be interrupted, so it is finished even if the task is cancelled."""
    return await asyncio.shield(asyncio.get_running_loop().run_in_executor(None, work))


async def start(command: _native.Command) -> _native.Child:
    """Launch on a thread. A launch cannot be interrupted, so a cancelled one is ended as soon as it is done."""
    started = asyncio.get_running_loop().run_in_executor(None, command.spawn)
    try:
        return await asyncio.shield(started)
    except asyncio.CancelledError:
        await asyncio.wait([started])
        if started.exception() is None:
            await _end(started.result())
        raise


async def run(command: _native.Command) -> _native._Captured:
    child = await start(command)
    try:
        return await _when_ready(child.event_fd(True), lambda: child.output(0))
    except BaseException:
        await _end(child)
        raise


async def _end(child: _native.Child) -> None:
    child.signal(signal.SIGKILL)
    await _when_ready(child.event_fd(False), lambda: child.wait(0))


async def _when_ready(descriptor: int, attempt: Callable[[], _T | None]) -> _T:
    """Wait in the event loop itself, so that commands do not queue for threads. Closes `descriptor`."""
    loop, readable = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(descriptor, readable.set)
    try:
        while (value := attempt()) is None:
            readable.clear()
            await readable.wait()
        return value
    finally:
        loop.remove_reader(descriptor)
        os.close(descriptor)


class AsyncProcess(Started):
    """A running command, like `asyncio.subprocess.Process`. No method blocks the event loop.

    It runs until it ends, is killed, or its event loop is shut down.

    Attributes:
        stdin: A `StreamWriter`, if `PIPE` was asked for, else None.
        stdout: Likewise, a `StreamReader`.
        stderr: Likewise.
        pty: As in `Process`.
    """

    stdin: asyncio.StreamWriter | None = None
    stdout: asyncio.StreamReader | None = None
    stderr: asyncio.StreamReader | None = None

    @classmethod
    async def _start(cls, args: _arguments.Args, command: _native.Command, launcher: _native.Launcher) -> AsyncProcess:
        process = cls(args, await start(command), launcher)
        try:
            await process._connect()
        except BaseException:
            process.kill()
            raise
        return process

    def __init__(self, args: _arguments.Args, child: _native.Child, launcher: _native.Launcher) -> None:
        super().__init__(args, child, launcher)
        self._files = [None if fd is None else open(fd, mode, 0) for fd, mode in zip(self._pipes, ("wb", "rb", "rb"))]  # noqa: SIM115
        self._status = asyncio.ensure_future(self._watch())

    async def _watch(self) -> int:
        try:
            return await _when_ready(self._child.event_fd(False), lambda: self._wait(0))
        except asyncio.CancelledError:
            await _end(self._child)
            raise
        finally:
            if self.stdin:
                self.stdin.close()

    async def _connect(self) -> None:
        loop = asyncio.get_running_loop()

        async def read(file: Any) -> asyncio.StreamReader:
            reader = asyncio.StreamReader()
            await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), file)
            return reader

        stdin, stdout, stderr = self._files
        if stdin:
            transport, protocol = await loop.connect_write_pipe(
                lambda: asyncio.StreamReaderProtocol(asyncio.StreamReader()), stdin
            )
            self.stdin = asyncio.StreamWriter(transport, protocol, None, loop)
        self.stdout = await read(stdout) if stdout else None
        self.stderr = await read(stderr) if stderr else None

    async def wait(self) -> int:
        """Wait for the exit status. Cancelling the wait lets the command run on."""
        return await asyncio.shield(self._status)

    async def communicate(self, input: _arguments.Input = None) -> tuple[Any, Any]:
        """Send `input`, close stdin, read stdout and stderr to their ends, and wait."""
        data = _arguments.encode(input)
        if data and self.stdin is None:
            raise SettingsError('"input" needs a stdin that is a PIPE')
        _, stdout, stderr = await asyncio.gather(self._feed(data), _read_all(self.stdout), _read_all(self.stderr))
        await self.wait()
        return stdout, stderr

    def kill(self) -> None:
        """Have the command and all that it started killed."""
        self._child.signal(signal.SIGKILL)

    async def _feed(self, data: bytes) -> None:
        if self.stdin and not self.stdin.is_closing():
            with contextlib.suppress(BrokenPipeError, ConnectionResetError):
                self.stdin.write(data)
                await self.stdin.drain()
            self.stdin.close()


def _read_all(reader: asyncio.StreamReader | None) -> Awaitable[bytes | None]:
    return reader.read() if reader else asyncio.sleep(0)
