"""Runs untrusted snippets side by side, each in a sandbox of its own with a deadline."""

import asyncio

import bellglass

SNIPPETS = ["echo $((6 * 7))", "touch here", "sleep 600"]


async def main() -> None:
    sandbox = bellglass.Sandbox(profile="restricted")
    results = await asyncio.gather(*(sandbox.run_async(["sh", "-c", code], text=True, timeout=3) for code in SNIPPETS))
    for code, result in zip(SNIPPETS, results):
        print(f"{code}: {result.reason} {result.returncode} {(result.stdout + result.stderr).strip()}")


if __name__ == "__main__":
    asyncio.run(main())
