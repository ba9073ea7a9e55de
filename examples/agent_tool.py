"""A shell tool for an agent: it may change the current directory's files, but has no network and sees no credentials.

python examples/agent_tool.py 'ls; cat ~/.ssh/id_ed25519'
"""

import sys

import bellglass

sandbox = bellglass.Sandbox(profile="workspace")


def shell(command: str) -> str:
    """Returns what the model should read: the output, how it ended, and which setting got in the way."""
    result = sandbox.run(["bash", "-c", command], stderr=bellglass.STDOUT, text=True, timeout=60)
    lines = [result.stdout.rstrip(), f"[{result.reason}, status {result.returncode}]", result.hint]
    return "\n".join(filter(None, lines))


if __name__ == "__main__":
    print(shell(" ".join(sys.argv[1:])))
