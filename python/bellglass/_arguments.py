"""Checks the arguments of `run` and `spawn`, and gives them the form that the native module takes."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import IO, Any, Optional, Union

from . import _native
from ._errors import SettingsError
from ._settings import Path

Args = Union[Path, Sequence[Path]]
Env = Optional[Mapping[str, Optional[Path]]]
Input = Union[bytes, bytearray, memoryview, str, None]
Stream = Union[int, IO[Any], None]

_MAX_DESCRIPTOR = 2**31 - 1
_MIN_TIMEOUT = 0.001


def start(
    launcher: _native.Launcher,
    args: Args,
    cwd: Path | None,
    env: Env,
    timeout: float | None,
    streams: tuple[Stream, Stream, Stream],
) -> _native.Child:
    """Start a command. The native module checks each string."""
    if env is not None and not isinstance(env, Mapping):
        raise _wrong_type("env", "a dict", env)
    timeout = seconds(timeout)
    if timeout is not None:
        # As in `subprocess`, a time that has run out is not "no limit".
        timeout = max(timeout, _MIN_TIMEOUT)
    stdin, stdout, stderr = streams
    numbers = (_descriptor("stdin", stdin), _descriptor("stdout", stdout), _descriptor("stderr", stderr))
    return launcher.spawn(_words(args), cwd, dict(env.items()) if env else {}, timeout, numbers)


def refuse_unknown(keywords: Mapping[str, object]) -> None:
    for key in keywords:
        remedy = {
            "shell": 'use ["sh", "-c", command]',
            "capture_output": "`run` always captures",
        }.get(key, "settings go to `Sandbox`")
        raise SettingsError(f'unknown keyword "{key}"; {remedy}')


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
