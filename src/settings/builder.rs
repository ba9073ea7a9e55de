//! The typed way to fill in [`Settings`].

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::time::Duration;

use super::bind::Bind;
use super::choices::{Caches, HomeDeny, Isolation, Landlock, Preset, Profile, Root};
use super::data::Settings;
use super::value::Value;
use crate::error::Result;

macro_rules! setters {
    ($($(#[$doc:meta])* fn $name:ident($settings:ident, $($arg:ident: $type:ty),*) $body:block)*) => {
        $($(#[$doc])*
        #[must_use]
        pub fn $name(mut self, $($arg: $type),*) -> Self {
            self.given.0.insert(stringify!($name));
            let $settings = &mut self;
            $body;
            self
        })*
    };
}

impl Settings {
    setters! {
        /// Chooses the profile. The default is [`Profile::Network`].
        fn profile(settings, profile: Profile) { settings.profile = profile }
        /// Chooses the defaults of the limits, `caches` and `protect_git`.
        fn preset(settings, preset: Preset) { (settings.preset, settings.presets) = (preset, Vec::new()) }
        /// Names a private directory that lasts between runs. `$BELLGLASS_STATE` is its path.
        fn state(settings, name: impl Into<String>) { settings.state = Some(name.into()) }
        /// Sets the working directory. The default is the current directory when the `Sandbox` is made.
        fn workdir(settings, path: impl Into<PathBuf>) { settings.workdir = Some(path.into()) }
        /// Shows one more path. A later bind covers an earlier one.
        fn bind(settings, bind: Bind) { settings.binds.push(bind) }
        /// Like [`bind`](Self::bind), but it may start or end in a hidden directory that is no credential store.
        fn reveal(settings, bind: Bind) { settings.reveal.push(bind) }
        /// Shows one more entry of HOME, read-only, such as `.vimrc` or `.config/nvim`.
        fn home_allow(settings, entry: impl Into<PathBuf>) { settings.home_allow.push(entry.into()) }
        /// Chooses which entries of HOME are left out unless they are allowed.
        fn home_default_deny(settings, deny: HomeDeny) { settings.home_default_deny = deny }
        /// Hides one more path. A relative one starts at HOME.
        fn hide(settings, path: impl Into<PathBuf>) { settings.hide.push(path.into()) }
        /// Hides what matches a gitignore-style pattern under the working directory.
        fn hide_pattern(settings, pattern: impl Into<String>) { settings.hide_patterns.push(pattern.into()) }
        /// Keeps a path read-only although it lies in a writable root.
        fn protect(settings, path: impl Into<PathBuf>) { settings.protect.push(path.into()) }
        /// Lets git work, but keeps a command from adding hooks or config that git would later run outside.
        fn protect_git(settings, on: bool) { settings.protect_git = Some(on) }
        /// Keeps changes to the working directory in the [`Draft`](crate::Draft) of this name, and off the host.
        fn draft(settings, name: impl Into<String>) { settings.draft = Some(name.into()) }
        /// Applies a sandbox's changes to the working directory when it ends, so that [`undo`](crate::undo) can take them back.
        fn undoable(settings, on: bool) { settings.undoable = on }
        /// Chooses what a command may do with the host's package caches.
        fn caches(settings, caches: Caches) { settings.caches = Some(caches) }
        /// Names a writable directory that outlives the run. `TMPDIR` points to it.
        fn scratch(settings, path: impl Into<PathBuf>) { settings.scratch = Some(path.into()) }
        /// Chooses what a command finds at `/`.
        fn root(settings, root: Root) { settings.root = root }
        /// Adds a device node, or with `gpu` the host's GPU nodes.
        fn device(settings, node: impl Into<PathBuf>) { settings.devices.push(node.into()) }
        /// Sets a variable. It is never stripped as a secret.
        fn env(settings, name: impl Into<OsString>, value: impl Into<OsString>) {
            settings.env.push((name.into(), value.into()))
        }
        /// Keeps one of the caller's variables that would be stripped.
        fn env_passthrough(settings, name: impl Into<OsString>) { settings.env_passthrough.push(name.into()) }
        /// Removes the caller's variables that match a name or a glob, unless `env_passthrough` names them.
        fn env_remove(settings, pattern: impl Into<OsString>) { settings.env_remove.push(pattern.into()) }
        /// Starts from `PATH`, `HOME`, `TERM` and `LANG` alone.
        fn clear_env(settings, on: bool) { settings.clear_env = on }
        /// Limits each process's address space. The default is 256, and 0 is off.
        fn memory_mb(settings, limit: u64) { settings.memory_mb = Some(limit) }
        /// Limits each process's CPU time. The default is 30, and 0 is off.
        fn cpu_seconds(settings, limit: u64) { settings.cpu_seconds = Some(limit) }
        /// Limits the processes and threads that a command may add. The default is 256, and 0 is off.
        fn max_procs(settings, limit: u64) { settings.max_procs = Some(limit) }
        /// Limits the memory of the whole tree. 0 is off.
        fn total_memory_mb(settings, limit: u64) { settings.total_memory_mb = Some(limit) }
        /// Limits the CPUs of the whole tree. 0 is off.
        fn cpus(settings, limit: impl Into<f64>) { settings.cpus = limit.into() }
        /// Sets the size of each private writable tmpfs. The default is 1024, and 0 is off.
        fn tmp_mb(settings, size: u64) { settings.tmp_mb = Some(size) }
        /// Limits each command's wall-clock time. Zero is off.
        fn timeout(settings, limit: Duration) { settings.timeout = limit }
        /// Records the paths that the sandbox denies, as [`denied_paths`](crate::Outcome::denied_paths).
        fn trace(settings, on: bool) { settings.trace = on }
        /// Turns the system-call filter on, as it is by default, or off.
        fn seccomp(settings, on: bool) { settings.no_seccomp = !on }
        /// Lets a command make a sandbox of its own, as Chromium does.
        fn nested_userns(settings, on: bool) { settings.nested_userns = on }
        /// Chooses whether Landlock is applied in addition to the mounts.
        fn landlock(settings, landlock: Landlock) { settings.landlock = landlock }
        /// Chooses which kernel mechanisms isolate the command.
        fn isolation(settings, isolation: Isolation) { settings.isolation = isolation }
        /// Keeps this many sandboxes launched ahead of time. Each is used once.
        fn prewarm(settings, count: usize) { settings.prewarm = count }
    }

    /// Replaces the network with one that reaches only these hosts, each `HOST[:PORT]` or `*.DOMAIN[:PORT]`.
    pub fn allow_hosts(self, hosts: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Result<Self> {
        self.with_texts("allow_hosts", hosts)
    }

    /// Refuses these hosts, whatever [`allow_hosts`](Self::allow_hosts) says.
    pub fn deny_hosts(self, hosts: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Result<Self> {
        self.with_texts("deny_hosts", hosts)
    }

    /// Makes one of the caller's variables usable towards some hosts, and never visible: `NAME@HOST[:PORT][,HOST…]`.
    pub fn secret(self, secret: impl AsRef<OsStr>) -> Result<Self> {
        self.with_texts("secrets", [secret])
    }

    /// Replaces the presets with these, by name. A later one wins over an earlier one.
    pub fn presets(self, names: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Result<Self> {
        self.with_texts("preset", names)
    }

    /// Lets a loopback port inside reach the host: `PORT=SOCKET_PATH` or `PORT=HOST:PORT`.
    pub fn relay(self, relay: impl AsRef<OsStr>) -> Result<Self> {
        self.with_texts("relays", [relay])
    }

    /// Lets a loopback port of the host reach one inside: `[HOSTPORT:]PORT`.
    pub fn publish(self, ports: impl AsRef<OsStr>) -> Result<Self> {
        self.with_texts("publish", [ports])
    }

    fn with_texts(
        mut self,
        key: &str,
        texts: impl IntoIterator<Item = impl AsRef<OsStr>>,
    ) -> Result<Self> {
        self.set(
            key,
            Value::List(
                texts
                    .into_iter()
                    .map(|text| Value::Text(text.as_ref().into()))
                    .collect(),
            ),
        )?;
        Ok(self)
    }
}
