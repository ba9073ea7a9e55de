"""The system prompt's section on the sandbox."""

from __future__ import annotations

import json

from .config import Config
from .directories import scratch_mount

# Hermes bounds a section at 4,000 characters.
_MAX_VALUE_LENGTH = 250


def describe(config: Config) -> str:
    access = "read-only" if config.profile == "restricted" else "writable"
    scratch = scratch_mount(config) or "$TMPDIR"
    lines = [
        "Terminal, file and code tools run in a bellglass sandbox on the user's machine.",
        f"- The working directory {_quoted(config.workdir)} is {access}. `cd` never changes what is writable.",
        f"- The scratch directory {_quoted(scratch)} is {access}, and is kept between commands.",
        "- The rest of the file system is read-only. Credentials, Hermes's own files and most dot files in the home "
        "directory are hidden. No command can gain privileges.",
        *(
            f"- {meaning}: {_quoted(config.items(key))}."
            for key, meaning in (
                ("binds", "Also mounted, read-only unless marked otherwise"),
                ("scratch", "Also writable, and named by $TMPDIR"),
                ("hide", "Also hidden"),
                ("hide_patterns", "Hidden in the working directory"),
                ("protect", "Kept read-only"),
                ("relays", "Loopback ports that lead out of the sandbox"),
                ("deny_hosts", "Hosts that are refused"),
                ("publish", "Ports that the user can reach"),
            )
            if config.items(key)
        ),
        f"- {_network(config)}",
        *(
            ["- Some keys are placeholders, which work in request headers for their own hosts."]
            * ("secrets" in config.settings)
        ),
        "- Background jobs and /tmp last from one command to the next."
        if config.persistent
        else "- Each command gets a fresh sandbox: background jobs end with it, and /tmp starts empty. To test a "
        "server, start and use it in one command, or ask the user to set `persistent: true`.",
        "A line that starts with `bellglass:` says which setting stopped a command. Only the user can change those, "
        "under plugins.entries.bellglass.settings: tell them, and do not try to get around the sandbox.",
    ]
    return "\n".join(lines)


def _network(config: Config) -> str:
    if "allow_hosts" in config.settings:
        return f"The network reaches only these hosts, through a proxy: {_quoted(config.items('allow_hosts'))}."
    return "The network is reachable." if config.profile == "network" else "There is no network, only loopback."


def _quoted(value: object) -> str:
    text = json.dumps(value, ensure_ascii=False, default=str)
    return text if len(text) <= _MAX_VALUE_LENGTH else text[:_MAX_VALUE_LENGTH] + "..."
