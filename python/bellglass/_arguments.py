"""Checks the arguments of `run` and `spawn`, and gives them the form that the native module takes."""

from __future__ import annotations

import os
import signal
from collections.abc import Collection, Mapping, Sequence
from subprocess import DEVNULL, PIPE
from typing import IO, Any, Optional, TypedDict, Union

from . import _native
from ._errors import SettingsError
from ._settings import Path, Settings

Args = Union[Path, Sequence[Path]]
Env = Optional[Mapping[str, Optional[Path]]]
Input = Union[bytes, bytearray, memoryview, str, None]
Stream = Union[int, IO[Any], None]

_MAX_DESCRIPTOR = 2**31 - 1
_MIN_TIMEOUT = 0.001
_OTHER_KEYWORDS = {
    "shell": 'use ["sh", "-c", command]',
    "capture_output": "`run` always captures",
    "encoding": "use text=True, which decodes UTF-8",
    "universal_newlines": "use text=True",
    "stdin": 'give `run` its "input", or use `spawn`',
    "input": "use `run`, or stdin=PIPE and `communicate`",
    "pty": "use `spawn`",
    "tty": "use `spawn` with pty=True",
}


class _CommonOptions(TypedDict, total=False):
    timeout: float | None
    cwd: Path | None
    env: Env
    stdout: Stream
    stderr: Stream
    pass_fds: Sequence[int]
    max_output: int | None


class RunOptions(_CommonOptions, total=False):
    input: Input
    check: bool


class SpawnOptions(_CommonOptions, total=False):
    stdin: Stream
    pty: bool


def for_run(launcher: _native.Launcher, args: Args, options: RunOptions) -> _native.Command:
    _refuse_unknown(options, RunOptions.__annotations__)
    return _prepare(launcher, args, {"stdin": DEVNULL, "stdout": PIPE, "stderr": PIPE, **options})


def for_spawn(launcher: _native.Launcher, args: Args, options: SpawnOptions) -> _native.Command:
    _refuse_unknown(options, SpawnOptions.__annotations__)
    return _prepare(launcher, args, options)


def _prepare(launcher: _native.Launcher, args: Args, options: Mapping[str, Any]) -> _native.Command:
    """The native module checks each string."""
    env, timeout, max_output = options.get("env"), seconds(options.get("timeout")), options.get("max_output")
    if env is not None and not isinstance(env, Mapping):
        raise _wrong_type("env", "a dict", env)
    if max_output is not None and not _is_count(max_output, 2**63):
        raise _wrong_type("max_output", "a number of bytes", max_output)
    pass_fds = options.get("pass_fds") or ()
    if not isinstance(pass_fds, Collection) or not all(_is_count(number, _MAX_DESCRIPTOR) for number in pass_fds):
        raise _wrong_type("pass_fds", "a list of descriptors", pass_fds)
    native = {
        "cwd": options.get("cwd"),
        "env": dict(env.items()) if env else {},
        # As in `subprocess`, a time that has run out is not "no limit".
        "timeout": None if timeout is None else max(timeout, _MIN_TIMEOUT),
        "streams": [_descriptor(name, options.get(name)) for name in ("stdin", "stdout", "stderr")],
        "input": encode(options.get("input")) or None,
        "pass_fds": list(pass_fds),
        "max_output": max_output,
        "pty": bool(options.get("pty")),
    }
    return launcher.command(_words(args), native)


def _refuse_unknown(keywords: Mapping[str, object], known: Collection[str]) -> None:
    for key in keywords.keys() - known:
        from difflib import get_close_matches

        names = [*known, "text"]
        if key in _OTHER_KEYWORDS:
            remedy = _OTHER_KEYWORDS[key]
        elif key in Settings.__annotations__:
            remedy = "settings go to `Sandbox`"
        elif close := get_close_matches(key, names, n=1, cutoff=0.65):
            remedy = f'did you mean "{close[0]}"?'
        else:
            remedy = f"the keywords are {', '.join(names)}, and settings go to `Sandbox`"
        raise SettingsError(f'unknown keyword "{key}"; {remedy}')


def signal_number(number: int) -> int:
    if not isinstance(number, int) or not 0 < number < signal.NSIG:
        raise SettingsError(f"{number!r} is not a signal number")
    return number


def _is_count(number: object, limit: int) -> bool:
    return isinstance(number, int) and not isinstance(number, bool) and 0 <= number < limit


def seconds(timeout: float | None) -> float | None:
    if timeout is None:
        return None
    if isinstance(timeout, bool) or not isinstance(timeout, (int, float)) or timeout != timeout:
        raise _wrong_type("timeout", "a number of seconds", timeout)
    return min(max(timeout, 0), 1e9)


def encode(data: Input) -> bytes:
    if data is None:
        return b""
    if isinstance(data, (bytes, bytearray, memoryview)):
        return bytes(data)
    if not isinstance(data, str):
        raise _wrong_type("input", "bytes or a string", data)
    try:
        return data.encode(errors="surrogateescape")
    except UnicodeEncodeError as error:
        raise SettingsError(f'"input" is not valid text: {error}') from None


def decode(data: bytes, text: bool) -> bytes | str:
    return data.decode(errors="replace") if text else data


def _words(args: Args) -> list[object]:
    if isinstance(args, (str, bytes, os.PathLike)):
        return [args]
    if not isinstance(args, Sequence):
        raise _wrong_type("args", "a list of strings", args)
    return list(args)


def _descriptor(name: str, stream: Stream) -> int | None:
    if stream is None:
        return None
    try:
        number = stream if isinstance(stream, int) else stream.fileno()
    except (AttributeError, OSError, ValueError):
        number = None
    if isinstance(number, bool) or not isinstance(number, int) or abs(number) > _MAX_DESCRIPTOR:
        raise _wrong_type(name, "PIPE, DEVNULL, a descriptor or an open file that has one", stream)
    return number


def _wrong_type(key: str, wanted: str, value: object) -> SettingsError:
    return SettingsError(f'"{key}" must be {wanted}, not {value!r:.60}')
