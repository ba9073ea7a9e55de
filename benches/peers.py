"""Runs commands in a peer's sandbox, for the benchmark.

    peers.py sandlock|nono

Each line of input is a JSON command line. Each answer is the seconds that it took, or null if it failed.
"""

from __future__ import annotations

import importlib
import json
import os
import sys
import time
from typing import Callable

READABLE = [path for path in ("/usr", "/lib", "/lib64", "/bin", "/etc", "/proc", "/dev") if os.path.exists(path)]

Runner = Callable[[list[str]], bool]


def sandlock() -> Runner:
    sandbox = importlib.import_module("sandlock").Sandbox(fs_readable=READABLE, fs_writable=[os.getcwd()])
    return lambda command: bool(sandbox.run(command).success)


def nono() -> Runner:
    module = importlib.import_module("nono_py")
    capabilities = module.CapabilitySet()
    for path in READABLE:
        capabilities.allow_path(path, module.AccessMode.READ)
    capabilities.allow_path(os.getcwd(), module.AccessMode.READ_WRITE)
    capabilities.block_network()
    return lambda command: bool(module.sandboxed_exec(capabilities, command).exit_code == 0)


def main() -> None:
    run = {"sandlock": sandlock, "nono": nono}[sys.argv[1]]()
    for line in sys.stdin:
        command = json.loads(line)
        start = time.perf_counter()
        succeeded = run(command)
        print(json.dumps(time.perf_counter() - start if succeeded else None), flush=True)


if __name__ == "__main__":
    main()
