manifest_version: 2
name: bellglass
label: bellglass
version: 0.1.0
description: Run terminal, file and code tools in a Linux sandbox that hides your credentials. No system package needed.
kind: backend
license: MIT OR Apache-2.0
provides_hooks: [pre_tool_call, transform_tool_result]
platforms: [linux]
requires_hermes: ">=0.22.6"

# A key without `default` takes its value from the preset, or is off.
config_schema:
  profile:
    type: str
    default: network
    choices: [restricted, workspace, network]
    label: Profile
    description: restricted is read-only and offline, workspace can write the working directory, network adds the network.
  persistent:
    type: bool
    default: false
    label: Keep one sandbox
    description: Run all commands in one sandbox, so that background jobs and /tmp last.
  skills:
    type: bool
    default: false
    label: Show skills
    description: Show the skills directory read-only, so that their scripts can be run.
  allow_host_tools:
    type: list
    default: []
    label: Tools allowed on the host
    description: Tools, such as browser_exec, that may act outside the sandbox.
  preset:
    type: str
    default: classic
    label: Preset
    description: build lifts the per-process limits, gives private package caches and protects git. Other presets work too.
  memory_mb:
    type: int
    default: 256
    label: Memory per process (MB)
    description: Address space of each process. 0 is off.
  cpu_seconds:
    type: int
    default: 30
    label: CPU seconds per process
    description: CPU time of each process. 0 is off.
  max_procs:
    type: int
    default: 256
    label: Processes
    description: Processes and threads that a command may add. 0 is off.
  binds:
    type: list
    default: []
    label: Extra mounts
    description: More paths, as {src, dest, readonly} or SRC[:DEST][:ro|:rw]. Read-only unless asked.
  home_allow:
    type: list
    default: []
    label: Home entries to show
    description: Entries of the home directory to show read-only.
  home_default_deny:
    type: str
    default: dot
    choices: [dot, all, "off"]
    label: Home entries to hide
    description: dot hides dot entries that are not allowed, all hides every such entry, off hides only credentials.
  hide:
    type: list
    default: []
    label: Hidden paths
    description: More paths to hide. Relative ones start at the home directory.
  hide_patterns:
    type: list
    default: []
    label: Hidden patterns
    description: gitignore-style patterns to hide under the working directory, such as *.pem.
  protect:
    type: list
    default: []
    label: Protected paths
    description: Paths kept read-only inside a writable directory.
  protect_git:
    type: bool
    label: Protect git
    description: git works, but a command cannot plant what Hermes's own git would run. Recommended in a repository.
  undoable:
    type: bool
    default: false
    label: Undoable
    description: Keep what each command overwrites or deletes in the working directory, for /undo-files.
  draft:
    type: str
    label: Draft
    description: Keep changes to the working directory under this name until `bellglass draft apply`. Needs persistent.
  caches:
    type: str
    choices: [read-only, private, persistent]
    label: Package caches
    description: private makes them writable through an overlay that never reaches the real ones.
  workdir:
    type: str
    label: Working directory
    description: The writable directory, in place of terminal.cwd.
  scratch:
    type: str
    label: Scratch directory
    description: A writable directory for TMPDIR, in place of Hermes's own.
  root:
    type: str
    default: host
    label: Root file system
    description: host, minimal (system directories only), or a directory that holds a root file system.
  devices:
    type: list
    default: []
    label: Devices
    description: More device nodes, or gpu.
  env:
    type: dict
    default: {}
    label: Variables
    description: Variables to set.
  env_passthrough:
    type: list
    default: []
    label: Variables to keep
    description: Variables to keep although they would be removed.
  env_remove:
    type: list
    default: []
    label: Variables to remove
    description: More variables to remove, by name or glob.
  clear_env:
    type: bool
    default: false
    label: Clear variables
    description: Start from PATH, HOME, TERM and LANG alone.
  total_memory_mb:
    type: int
    label: Total memory (MB)
    description: Memory of the whole sandbox. 0 is off.
  cpus:
    type: float
    label: CPUs
    description: CPUs for the whole sandbox. 0 is off.
  tmp_mb:
    type: int
    label: Size of /tmp (MB)
    description: Size of each of /tmp and /dev/shm.
  timeout:
    type: float
    label: Longest command (seconds)
    description: An upper bound on every command, whatever timeout Hermes gives it. 0 is off.
  trace:
    type: bool
    default: false
    label: Trace
    description: End each terminal command with the paths that the sandbox denied.
  seccomp:
    type: bool
    default: true
    label: System-call filter
    description: Refuse system calls that ordinary work never needs.
  nested_userns:
    type: bool
    default: false
    label: Nested sandboxes
    description: Let a command make its own sandbox, as Chromium and Electron do.
  landlock:
    type: str
    default: auto
    choices: ["off", auto, required]
    label: Landlock
    description: A second barrier around writes, sockets and signals.
  isolation:
    type: str
    default: namespaces
    choices: [namespaces, landlock, auto]
    label: Isolation
    description: landlock is weaker, for hosts that refuse user namespaces. auto falls back to it.
  allow_hosts:
    type: list
    label: Allowed hosts
    description: Reach only these hosts, under any profile. An empty list allows none.
  deny_hosts:
    type: list
    default: []
    label: Denied hosts
    description: Refuse these hosts, whatever is allowed.
  secrets:
    type: list
    default: []
    label: Secrets
    description: NAME@HOST lets commands use the variable NAME towards HOST without seeing its value.
  state:
    type: str
    label: Lasting directory
    description: The name of a private directory that lasts between runs, at $BELLGLASS_STATE.
  relays:
    type: list
    default: []
    label: Relays
    description: PORT=TARGET leads the sandbox's loopback port to a host socket or HOST:PORT.
  publish:
    type: list
    default: []
    label: Published ports
    description: "[HOSTPORT:]PORT makes a port of the sandbox reachable on this machine's loopback."
  prewarm:
    type: int
    default: 0
    label: Spare sandboxes
    description: Sandboxes kept ready, each used once.
