"""Has `execute_code` start where the terminal is. Hermes starts it in the directory that holds its own files."""

from __future__ import annotations

import re
import shlex

_PYTHON = re.compile(r"python3 (script|kernel_runner)\.py")
_START = 'cd -- "$1" 2>/dev/null || cd -- "$2"; shift 2; exec python3 "$@"'
# A kernel outlives its cell, so before each one it follows the terminal, if that has moved.
_FOLLOW = """
import os, runpy, sys
runner, note = sys.argv[1:]
last = [os.getcwd()]
def follow(event, args):
    if event == "compile" and args[1] == "<cell>" and os.path.exists(note):
        with open(note, errors="surrogateescape") as file:
            path = file.read()
        if path != last[0] and os.path.isdir(path):
            last[0] = path
            os.chdir(path)
sys.addaudithook(follow)
sys.path.insert(0, os.path.dirname(runner))
runpy.run_path(runner, run_name="__main__")
"""


def start_in(command: str, cwd: str, workdir: str, note: str) -> str:
    """`note` is the file that holds the terminal's directory."""

    def python(found: re.Match[str]) -> str:
        start, path = shlex.join(["sh", "-c", _START, "sh", cwd, workdir]), f'"$PWD/{found[1]}.py"'
        if found[1] == "script":
            return f"{start} {path}"
        return f"{start} -c {shlex.quote(_FOLLOW)} {path} {shlex.quote(note)}"

    return _PYTHON.sub(python, command, count=1)
