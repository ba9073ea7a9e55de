"""Sandboxes and sessions."""

from __future__ import annotations

import json
from subprocess import DEVNULL, PIPE
from typing import TYPE_CHECKING, Any, NoReturn

from . import _arguments, _native
from ._arguments import Args, Env, Input, Stream
from ._process import Process
from ._result import Result
from ._settings import Path, Settings, without_defaults

if TYPE_CHECKING:
    from typing_extensions import Unpack


class _Runner:
    """The three ways to start a command, which a sandbox and a session share."""

    _launcher: _native.Launcher

    def run(
        self,
        args: Args,
        *,
        input: Input = None,
        timeout: float | None = None,
        cwd: Path | None = None,
        env: Env = None,
        text: bool = False,
        check: bool = False,
        stdout: Stream = PIPE,
        stderr: Stream = PIPE,
        **unknown: NoReturn,
    ) -> Result:
        """Run a command to its end and capture its output. Other threads run meanwhile, and Ctrl-C ends it.

        Args:
            args: The program and its arguments. No shell is involved.
            input: Its standard input, which is otherwise empty.
            timeout: Seconds after which it is killed. That is a result too: status 124, with the output so far.
            cwd: Where it starts. This never changes what is writable.
            env: Variables to add to the sandbox's. A value of None removes one.
            text: Decode the output as UTF-8, replacing bytes that are not.
            check: Raise `CommandError` unless the status is 0.
            stdout: `PIPE` to capture, `DEVNULL`, a file, or None for this process's own.
            stderr: Likewise, or `STDOUT` to merge the two.

        Raises:
            SettingsError: An argument is bad, or the settings are refused on the host as it is now.
            Unavailable: This host cannot make the sandbox.
        """
        _arguments.refuse_unknown(unknown)
        data = _arguments.encode(input)
        child = _arguments.start(self._launcher, args, cwd, env, timeout, (PIPE if data else DEVNULL, stdout, stderr))
        try:
            captured = _native.Capture(child, data, None).wait(None)
        except BaseException:
            _end(child)
            raise
        assert captured is not None
        return _result(args, captured, (stdout, stderr), text, check)

    async def run_async(
        self,
        args: Args,
        *,
        input: Input = None,
        timeout: float | None = None,
        cwd: Path | None = None,
        env: Env = None,
        text: bool = False,
        check: bool = False,
        stdout: Stream = PIPE,
        stderr: Stream = PIPE,
        **unknown: NoReturn,
    ) -> Result:
        """Like `run`, for asyncio. Cancelling it ends the command."""
        from . import _asyncio

        _arguments.refuse_unknown(unknown)
        data = _arguments.encode(input)
        streams = (PIPE if data else DEVNULL, stdout, stderr)
        child = await _asyncio.start(lambda: _arguments.start(self._launcher, args, cwd, env, timeout, streams))
        try:
            captured = await _asyncio.finish(_native.Capture(child, data, None))
        except BaseException:
            _end(child)
            raise
        return _result(args, captured, (stdout, stderr), text, check)

    def spawn(
        self,
        args: Args,
        *,
        stdin: Stream = None,
        stdout: Stream = None,
        stderr: Stream = None,
        timeout: float | None = None,
        cwd: Path | None = None,
        env: Env = None,
        text: bool = False,
        **unknown: NoReturn,
    ) -> Process:
        """Start a command and return at once, like `subprocess.Popen`.

        Each stream is None for this process's own, `PIPE`, `DEVNULL`, a file or a descriptor; `stderr` may also be
        `STDOUT`. The other arguments are those of `run`.
        """
        _arguments.refuse_unknown(unknown)
        child = _arguments.start(self._launcher, args, cwd, env, timeout, (stdin, stdout, stderr))
        return Process(args, child, self._launcher, text)


class Sandbox(_Runner):
    """Settings from which every command gets a fresh sandbox. Safe to share between threads.

    The keywords are listed in `Settings`. Numbers, booleans and JSON lists may be given as strings. No config file
    is read.

    Raises:
        SettingsError: A keyword is unknown or has a bad value. The message names it.
    """

    def __init__(self, **settings: Unpack[Settings]) -> None:
        self._launcher = _native.Launcher(without_defaults(settings))

    def session(self) -> Session:
        """Start one long-lived sandbox, for commands that share `/tmp`, loopback and background processes."""
        return Session(self._launcher.session())

    def explain(self, *paths: Path) -> dict[str, Any]:
        """Say what a command could do with each path, as `{"paths": [{"path", "access", "rule"}]}`.

        `access` is `hidden`, `read-only` or `writable`. Without paths, describe the whole policy.
        """
        if paths:
            return {"paths": [json.loads(self._launcher.explain(path)) for path in paths]}
        description: dict[str, Any] = json.loads(self._launcher.describe())
        return description


class Session(_Runner):
    """One long-lived sandbox, from `Sandbox.session`. Closing or dropping it ends everything that runs inside."""

    def __init__(self, launcher: _native.Launcher) -> None:
        self._launcher = launcher

    @property
    def alive(self) -> bool:
        """Whether it can still start commands."""
        return self._launcher.is_alive()

    def close(self) -> None:
        """End the session and all its processes. Safe to call twice."""
        self._launcher.close()

    def __enter__(self) -> Session:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def doctor(**settings: Unpack[Settings]) -> dict[str, Any]:
    """Try these settings on this host, and return `{"ok", "checks": [{"name", "status", "detail", "fix"}]}`."""
    diagnosis: dict[str, Any] = json.loads(_native.doctor(without_defaults(settings)))
    return diagnosis


def _end(child: _native.Child) -> None:
    """A traceback keeps the child from being dropped, so an exception must end the command itself."""
    child.kill()
    child.wait(None)


def _result(
    args: Args,
    captured: tuple[_native._OutcomeFields, bytes, bytes],
    streams: tuple[Stream, Stream],
    text: bool,
    check: bool,
) -> Result:
    fields, stdout, stderr = captured
    result = Result(
        args,
        fields,
        _arguments.decode(stdout, text) if streams[0] == PIPE else None,
        _arguments.decode(stderr, text) if streams[1] == PIPE else None,
    )
    if check:
        result.check_returncode()
    return result
