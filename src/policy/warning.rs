//! What the user should know about a policy that can still be given.

use std::path::PathBuf;

use nix::errno::Errno;

use super::protection::ReadOnlyProc;
use crate::git::index_format::IndexError;
use crate::host::Outage;

#[derive(Debug, PartialEq, thiserror::Error)]
pub(crate) enum Warning {
    #[error(
        "the working directory {path:?} belongs to uid {owner}; only the caller's uid exists inside, so files there may be unreadable or unwritable, even for root; run bellglass as that user (sudo -u '#{owner}')"
    )]
    ForeignWorkdir { path: PathBuf, owner: u32 },
    #[error(
        "HOME is {0:?}, which is `/` or not a directory, so its other dot entries are not hidden; credential stores still are"
    )]
    NoLayout(PathBuf),
    #[error(
        "{root:?} is writable and holds HOME, so a command can change everything there but the dot entries; prefer a directory below HOME"
    )]
    HomeWritable { root: PathBuf },
    #[error(
        "ignoring `home_allow` {0:?}: name one dot entry of HOME, or one child of .config, .local or .local/share"
    )]
    NotAHomeEntry(PathBuf),
    #[error("ignoring `home_allow` {path:?}: it is hidden ({holds})")]
    AllowHidden { path: PathBuf, holds: &'static str },
    #[error("skipping the bind of {path:?}: it lies in the hidden path {hidden:?} ({holds})")]
    BindInHidden {
        path: PathBuf,
        hidden: PathBuf,
        holds: &'static str,
    },
    #[error(
        "skipping the bind of {path:?} at another path: it holds the hidden path {hidden:?}; bind it at its own path, or bind less"
    )]
    BindAboveHidden { path: PathBuf, hidden: PathBuf },
    #[error("skipping the read-write bind of {path:?}: {cause}")]
    BindMissing { path: PathBuf, cause: Errno },
    #[error(
        "{0:?} is a device node, which a bind shows but does not make usable; name it in `devices`"
    )]
    BindOfDevice(PathBuf),
    #[error("ignoring `hide` {path:?}: {cause}")]
    HideMissing { path: PathBuf, cause: Errno },
    #[error(
        "ignoring `hide` {0:?}: it is HOME or above it; to empty HOME, set `home_default_deny` to \"all\""
    )]
    HideHoldsHome(PathBuf),
    #[error("`devices` asks for \"gpu\", but this host has no DRI, NVIDIA, KFD or DXG node")]
    NoGpu,
    #[error("CUDA may fail to start with error 304, since /proc is read-only {0}")]
    CudaNeedsProc(ReadOnlyProc),
    #[error(
        "{dot_git:?} leads to {git_dir:?}, which is not yours or does not name this work tree in turn, so it is not made writable; if it is the right repository, add it to `binds` read-write"
    )]
    UntrustedGitDir { dot_git: PathBuf, git_dir: PathBuf },
    #[error(
        "git runs hooks from {0:?}, which holds the working directory, so `protect_git` cannot keep them read-only"
    )]
    HooksHoldWorkdir(PathBuf),
    #[error(
        "{link:?} matches `hide_patterns` but is a symlink, so {target:?} is hidden instead; a command could remove the link, and the next run would show that file; name it in `hide`"
    )]
    RemovableLink { link: PathBuf, target: PathBuf },
    #[error(
        "`nested_userns` allows no mount namespace here, since from one a command could replace {0:?}, which is guarded inside a writable root; Chromium's sandbox works without, and bellglass and bwrap do not"
    )]
    NoNestedMounts(PathBuf),
    #[error(
        "the private cache {0:?} starts empty, since files in it have another owner or group, which does not exist inside; `chown` them to yourself"
    )]
    CacheHasForeignFiles(PathBuf),
    #[error(
        "the private cache {0:?} starts empty, since a directory in it cannot be read to look for credentials; check its permissions"
    )]
    CacheUnsearchable(PathBuf),
    #[error("the private cache {path:?} starts empty, since it cannot be listed: {}; check its permissions", .cause.desc())]
    CacheUnreadable { path: PathBuf, cause: Errno },
    #[error(
        "the cache {0:?} is not made writable, since a command could have changed a symlink on the way to it; name its real path"
    )]
    CacheBehindWritableLink(PathBuf),
    #[error(
        "the mount at {point:?} {outage}, so it is covered and the command cannot use it; reconnect or unmount it"
    )]
    MountCovered { point: PathBuf, outage: Outage },
    #[error(
        "git inside may take hidden files for deleted, since bellglass cannot use the index {path:?}: {cause}; rebuild it with `git read-tree HEAD`"
    )]
    UnreadableIndex { path: PathBuf, cause: IndexError },
    #[error("{path:?} ({holds}) is not hidden, since {why_not}; move it elsewhere")]
    StoreNotHidden {
        path: PathBuf,
        holds: &'static str,
        why_not: &'static str,
    },
    #[error(
        "the credential store {path:?} is reached through {link:?} in a writable root, so a command could keep the next run from hiding it; name its real path"
    )]
    StoreBehindWritableLink { path: PathBuf, link: PathBuf },
    #[error(
        "{path:?} is hidden, and its settings are not carried over, since it is not valid {syntax} of at most 1 MiB; repair it"
    )]
    UnparsedToolFile { path: PathBuf, syntax: &'static str },
    #[error(
        "{path:?} is hidden, and these of its settings do not hold inside: {keys}; give them in the project, or with `env` (--env)"
    )]
    SettingsNotCarried { path: PathBuf, keys: String },
    #[error("{path:?} is not shown, although {named_by:?} uses it; {remedy}")]
    NamedFileNotShown {
        path: PathBuf,
        named_by: String,
        remedy: &'static str,
    },
    #[error(
        "the working directory has an ACL, whose users and groups do not exist inside, so `cp -a` may fail and `sed -i` drop it from a file; check with `getfacl` afterwards"
    )]
    WorkdirHasAcl,
}

/// A warning that matters only to some programs, or to any if none is named.
#[derive(Debug)]
pub(crate) struct ToolWarning {
    pub(crate) programs: &'static [&'static str],
    pub(crate) warning: Warning,
}
