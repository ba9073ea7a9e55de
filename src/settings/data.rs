//! The `Settings` struct, and the defaults that presets give it.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use super::bind::Bind;
use super::choices::{Caches, HomeDeny, Isolation, Landlock, Preset, Profile, Root};
use super::network::NetworkSettings;

/// What a sandbox may see, change and use. Each builder method is named after its key in the config file.
///
/// ```
/// use bellglass::{Bind, Profile, Settings};
///
/// let settings = Settings::default()
///     .profile(Profile::Workspace)
///     .bind(Bind::read_only("/usr/share").at("/data"))
///     .memory_mb(2048);
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Settings {
    pub(crate) profile: Profile,
    pub(crate) preset: Preset,
    /// Those that are still to be applied. It is empty where `preset` says it all.
    pub(super) presets: Vec<String>,
    pub(crate) preset_rules: Vec<PresetRule>,
    pub(super) given: GivenKeys,
    pub(crate) state: Option<String>,
    /// What a new `state` starts with.
    pub(crate) state_files: Vec<(OsString, OsString)>,
    /// The real paths of `state` and of the persistent caches, once they have been made.
    pub(crate) state_dir: Option<PathBuf>,
    pub(crate) cache_dir: Option<PathBuf>,
    pub(crate) workdir: Option<PathBuf>,
    pub(crate) binds: Vec<Bind>,
    pub(crate) reveal: Vec<Bind>,
    pub(crate) home_allow: Vec<PathBuf>,
    pub(crate) home_default_deny: HomeDeny,
    pub(crate) hide: Vec<PathBuf>,
    pub(crate) hide_patterns: Vec<String>,
    pub(crate) protect: Vec<PathBuf>,
    pub(crate) draft: Option<String>,
    pub(crate) undoable: bool,
    pub(crate) protect_tool_files: Option<bool>,
    pub(crate) empty_home: bool,
    pub(crate) programs: Vec<PathBuf>,
    pub(crate) scratch: Option<PathBuf>,
    pub(crate) root: Root,
    pub(crate) devices: Vec<PathBuf>,
    pub(crate) env: Vec<(OsString, OsString)>,
    pub(crate) env_passthrough: Vec<OsString>,
    pub(crate) env_remove: Vec<OsString>,
    pub(crate) clear_env: bool,
    pub(crate) cpus: f64,
    pub(crate) timeout: Duration,
    pub(crate) no_seccomp: bool,
    pub(crate) trace: bool,
    pub(crate) nested_userns: bool,
    pub(crate) landlock: Landlock,
    pub(crate) isolation: Isolation,
    pub(crate) network: NetworkSettings,
    pub(crate) prewarm: usize,
    /// The files that these settings came from, which a command must not see.
    pub(crate) config_files: Vec<PathBuf>,
    /// Real paths that the caller writes after the run, so a command must not move the directories above them.
    pub(crate) outputs: Vec<PathBuf>,
    // Unset means the preset's value, whichever of the two was given first.
    pub(super) memory_mb: Option<u64>,
    pub(super) cpu_seconds: Option<u64>,
    pub(super) max_procs: Option<u64>,
    pub(super) total_memory_mb: Option<u64>,
    pub(super) tmp_mb: Option<u64>,
    pub(super) caches: Option<Caches>,
    pub(super) protect_git: Option<bool>,
}

/// The keys that were set, if only to their defaults, and so win over a preset's. Settings compare by their values alone.
#[derive(Clone, Debug, Default)]
pub(super) struct GivenKeys(pub(super) std::collections::BTreeSet<&'static str>);

impl GivenKeys {
    pub(super) fn has(&self, key: &str) -> bool {
        self.0.contains(key)
    }
}

impl PartialEq for GivenKeys {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

/// One setting that a preset gave.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct PresetRule {
    pub(crate) key: &'static str,
    /// The file, or the name of a built-in preset.
    pub(crate) origin: String,
    /// The paths that it added, if it is a list of those.
    pub(crate) paths: Vec<PathBuf>,
}

/// The limits that each command gets. Zero is off.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct CommandLimits {
    pub(crate) memory_mb: u64,
    pub(crate) cpu_seconds: u64,
    pub(crate) max_procs: u64,
    pub(crate) timeout: Duration,
}

impl Settings {
    fn by_preset<T>(&self, given: Option<T>, classic: T, build: T) -> T {
        given.unwrap_or(match self.preset {
            Preset::Classic => classic,
            Preset::Build => build,
        })
    }

    pub(crate) fn command_limits(&self) -> CommandLimits {
        CommandLimits {
            memory_mb: self.by_preset(self.memory_mb, 256, 0),
            cpu_seconds: self.by_preset(self.cpu_seconds, 30, 0),
            max_procs: self.by_preset(self.max_procs, 256, 2048),
            timeout: self.timeout,
        }
    }

    pub(crate) fn tree_memory_mb(&self, machine_mb: u64) -> u64 {
        self.by_preset(self.total_memory_mb, 0, machine_mb / 2)
    }

    pub(crate) fn tmpfs_mb(&self) -> u64 {
        self.by_preset(self.tmp_mb, 1024, 4096)
    }

    pub(crate) fn has_private_caches(&self) -> bool {
        self.by_preset(self.caches, Caches::ReadOnly, Caches::Private) != Caches::ReadOnly
    }

    pub(crate) fn has_persistent_caches(&self) -> bool {
        self.caches == Some(Caches::Persistent)
    }

    pub(crate) fn protects_git(&self) -> bool {
        self.by_preset(self.protect_git, false, true)
    }

    pub(crate) fn has_draft(&self) -> bool {
        self.draft.is_some() || self.undoable
    }

    pub(crate) fn guards_tool_files(&self) -> bool {
        self.protect_tool_files == Some(true)
    }

    pub(crate) fn shares_host_network(&self) -> bool {
        self.profile == Profile::Network && self.network.allow_hosts.is_none()
    }
}
