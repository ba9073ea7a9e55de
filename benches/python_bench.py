"""The Python rows of the benchmark. Prints `{row: [milliseconds, ...]}` as JSON.

    python_bench.py BASELINE_ARGV_AS_JSON [--rounds N] [--heap-mb N] [--repository DIR]

Run it in the working directory and with the HOME that the baseline was built for. Every row captures its output.
The `hermes` rows appear if `hermes-agent` is installed and the repository, which holds the plugin, can be read.
"""

from __future__ import annotations

import argparse
import asyncio
import contextlib
import functools
import importlib
import importlib.util
import json
import os
import random
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, Callable

import bellglass

TRUE = ["/bin/true"]
WARM_UP_ROUNDS = 5

Rows = dict[str, Callable[[], object]]
Samples = dict[str, list[float]]


def measure(rows: Rows, rounds: int) -> Samples:
    """Interleaves the rows, in a new order each round, so that none always pays for another's clean-up."""
    samples: Samples = {name: [] for name in rows}
    for _ in range(WARM_UP_ROUNDS + rounds):
        for name in random.sample(list(rows), len(rows)):
            start = time.perf_counter()
            rows[name]()
            samples[name].append((time.perf_counter() - start) * 1000)
    return {name: times[WARM_UP_ROUNDS:] for name, times in samples.items()}


def require_confinement(run: Callable[[list[str]], str]) -> None:
    inside = run(["readlink", "/proc/self/ns/pid"]).strip()
    if not inside.startswith("pid:") or inside == os.readlink("/proc/self/ns/pid"):
        sys.exit(f"a contestant does not confine its command: {inside!r}")


def library_rows(baseline: list[str], rounds: int, heap_mb: int) -> Samples:
    sandbox = bellglass.Sandbox()
    cold: Rows = {
        "baseline": functools.partial(subprocess.run, baseline, capture_output=True, check=True),
        "cold": functools.partial(sandbox.run, TRUE, check=True),
    }
    with sandbox.session() as session:
        require_confinement(lambda args: str(sandbox.run(args, text=True).stdout))
        require_confinement(lambda args: str(session.run(args, text=True).stdout))
        warm: Rows = {
            "bare": functools.partial(subprocess.run, TRUE, capture_output=True, check=True),
            "session": functools.partial(session.run, TRUE, check=True),
        }
        samples = measure(cold, rounds) | measure(warm, rounds)
    heap = [b"x" * (1024 + index % 2) for index in range(heap_mb * 1024)]
    samples |= measure({f"{name}_big_heap": run for name, run in cold.items()}, rounds)
    del heap
    return samples


async def longest_stall(files: int) -> float:
    """In milliseconds, while a sandbox fills a private cache and ends."""
    script = f"cd ~/.cache && seq {files} | xargs touch"
    task = asyncio.ensure_future(bellglass.Sandbox(preset="build").run_async(["sh", "-c", script], check=True))
    longest = 0.0
    while not task.done():
        start = time.perf_counter()
        await asyncio.sleep(0.001)
        longest = max(longest, time.perf_counter() - start)
    await task
    return longest * 1000


def growth_under_max_output() -> float:
    """In megabytes. It must come before anything else raises the peak."""
    sandbox, before = bellglass.Sandbox(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    if not sandbox.run(["yes"], timeout=2, max_output=1 << 20).truncated:
        sys.exit("the output was not truncated")
    return (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024


def hermes_rows(rounds: int) -> Samples:
    with tempfile.TemporaryDirectory() as hermes_home, contextlib.ExitStack() as cleanups:
        os.environ.update(HERMES_HOME=hermes_home, TERMINAL_CWD=os.getcwd(), TERMINAL_ENV="bellglass")
        hermes = importlib.import_module("hermes_host").Hermes(Path(hermes_home))
        environments = {"local": importlib.import_module("tools.environments.local").LocalEnvironment(os.getcwd())}
        for name, persistent in (("fresh", False), ("persistent", True)):
            hermes.configure(persistent=persistent)
            environment = environments[name] = hermes.provider.create_environment(cwd=os.getcwd(), timeout=60)
            cleanups.callback(environment.cleanup)
            require_confinement(functools.partial(execute, environment))
        cleanups.callback(environments["local"].cleanup)
        rows: Rows = {f"hermes_{name}": functools.partial(execute, env, ["true"]) for name, env in environments.items()}
        Path("sample.txt").write_text("line\n" * 200)
        operations = importlib.import_module("tools.file_operations").ShellFileOperations
        rows |= {f"read_{name}": functools.partial(read_file, operations(env)) for name, env in environments.items()}
        return measure(rows, rounds)


def read_file(operations: Any) -> None:
    if "line" not in operations.read_file(os.path.abspath("sample.txt")).content:
        sys.exit("Hermes could not read a file")


def execute(environment: Any, words: list[str]) -> str:
    result = environment.execute(" ".join(words))
    if result["returncode"] != 0:
        sys.exit(f"a Hermes command failed: {result}")
    return str(result["output"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("baseline", type=json.loads, help="the baseline's whole command line, as a JSON list")
    parser.add_argument("--rounds", type=int, default=100)
    parser.add_argument("--heap-mb", type=int, default=1024)
    parser.add_argument("--repository", type=Path, default=Path(__file__).resolve().parent.parent)
    options = parser.parse_args()
    sys.path.append(str(options.repository / "python" / "tests"))
    samples = {"growth": [growth_under_max_output()], "stall": [asyncio.run(longest_stall(50_000))]}
    samples |= library_rows(options.baseline, options.rounds, options.heap_mb)
    if importlib.util.find_spec("hermes_cli") and importlib.util.find_spec("hermes_host"):
        samples |= hermes_rows(options.rounds)
    print(json.dumps(samples))


if __name__ == "__main__":
    main()
