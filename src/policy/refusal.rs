//! Why a policy cannot be given, and what is worth a warning.

use std::path::PathBuf;

use nix::errno::Errno;

use super::protection::ReadOnlyProc;
use crate::error::{Error, ErrorKind};

pub(crate) const MAX_MOUNTS: usize = 10_000;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Refusal {
    #[error("cannot use {path:?} for `{key}`: {cause}; create it, or change `{key}`")]
    Unusable {
        key: &'static str,
        path: PathBuf,
        cause: Errno,
    },
    #[error(
        "`{key}` may not make {path:?} writable, which would open the whole machine; name the directory that the command needs"
    )]
    WholeMachine { key: &'static str, path: PathBuf },
    #[error(
        "`{key}` {path:?} lies in the hidden path {hidden:?} ({holds}); choose a directory outside it"
    )]
    InHidden {
        key: &'static str,
        path: PathBuf,
        hidden: PathBuf,
        holds: &'static str,
    },
    #[error(
        "`{key}` cannot put anything at {dest:?}, which the sandbox provides itself; choose another path, or use `root`"
    )]
    ReservedDest { key: &'static str, dest: PathBuf },
    #[error(
        "`{key}` destination {dest:?} does not exist, and making it would change a writable root on the host; create it first, or choose a destination elsewhere"
    )]
    DestInWritableRoot { key: &'static str, dest: PathBuf },
    #[error("`{key}` destination {dest:?} cannot be made: {cause}; choose another destination")]
    DestUnmakeable {
        key: &'static str,
        dest: PathBuf,
        cause: Errno,
    },
    #[error(
        "`{key}` cannot show {src:?} at {dest:?}, since only one of them is a directory; choose another destination"
    )]
    KindMismatch {
        key: &'static str,
        src: PathBuf,
        dest: PathBuf,
    },
    #[error(
        "`{key}` path {path:?} holds a home directory, whose private files would show at another path; name a directory beside or below it"
    )]
    HoldsHome { key: &'static str, path: PathBuf },
    #[error(
        "{what} {path:?} is reached through {step:?}, a symlink or directory in a writable root, which a command could repoint for the next run; use the real path, or make that place read-only"
    )]
    ChangeableStep {
        what: &'static str,
        path: PathBuf,
        step: PathBuf,
    },
    #[error(
        "{link:?} is a symlink, and a command could change {step:?}, where it leads, so the next login would use what it wrote; add that path to `protect`, or work in another directory"
    )]
    ChangeableDotfile { link: PathBuf, step: PathBuf },
    #[error(
        "{path:?} ({holds}) is missing, and a command could create it; make only a directory beside it writable, or create it first"
    )]
    CreatableStore { path: PathBuf, holds: &'static str },
    #[error(
        "cannot tell whether the hidden path {path:?} exists: {cause} at {first:?}, in a writable root; restore that directory's permissions"
    )]
    HiddenPathUnreachable {
        path: PathBuf,
        first: PathBuf,
        cause: Errno,
    },
    #[error(
        "`devices` entry {path:?} is not a device node; name one such as \"/dev/kvm\", or \"gpu\""
    )]
    NotADevice { path: PathBuf },
    #[error(
        "`root` {path:?} is not a directory ({cause}); write \"host\", \"minimal\", or the path of an unpacked image"
    )]
    NoRoot { path: PathBuf, cause: Errno },
    #[error(
        "these settings need {count} mounts, and the limit is 10,000; bind or hide whole directories instead"
    )]
    TooManyMounts { count: usize },
    #[error(
        "`relays` and `publish` need a sandbox without the host network; set `profile` to \"workspace\" or \"restricted\", or set `allow_hosts`"
    )]
    RelayOnHostNetwork,
    #[error(
        "`hide` cannot take away {0:?}, which is the sandbox's own and shows nothing of the host's; name an entry in it"
    )]
    HideProvided(PathBuf),
    #[error(
        "`landlock = \"required\"` cannot be combined with `nested_userns`, since Landlock's file rules forbid mounting; set `landlock` to \"auto\""
    )]
    LandlockWithNesting,
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        Self::new(ErrorKind::Settings, refusal)
    }
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Warning {
    #[error(
        "the working directory {path:?} belongs to uid {owner}; only the caller's uid exists inside, so files there may be unreadable or unwritable, even for root"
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
}
