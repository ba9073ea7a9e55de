//! Why a policy cannot be given.

use std::path::PathBuf;

use nix::errno::Errno;

use super::origin::Setting;
use crate::error::{Error, ErrorKind};

pub(crate) const MAX_MOUNTS: usize = 10_000;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Refusal {
    #[error("cannot use {path:?} for `{key}`: {cause}; create it, or change `{key}`")]
    Unusable {
        key: Setting,
        path: PathBuf,
        #[source]
        cause: Errno,
    },
    #[error(
        "`{key}` may not make {path:?} writable, which would open the whole machine; name the directory that the command needs"
    )]
    WholeMachine { key: Setting, path: PathBuf },
    #[error(
        "`workdir` cannot be \"/\"; to start there all the same, name another one and add `--chdir /`"
    )]
    RootAsWorkdir,
    #[error(
        "`{key}` {path:?} lies in the hidden path {hidden:?} ({holds}); choose a directory outside it"
    )]
    InHidden {
        key: Setting,
        path: PathBuf,
        hidden: PathBuf,
        holds: &'static str,
    },
    #[error(
        "`{key}` cannot put anything at {dest:?}, which the sandbox provides itself; choose another path, or use `root`"
    )]
    ReservedDest { key: Setting, dest: PathBuf },
    #[error(
        "`{key}` destination {dest:?} does not exist, and making it would change a writable root on the host; create it first, or choose a destination elsewhere"
    )]
    DestInWritableRoot { key: Setting, dest: PathBuf },
    #[error("`{key}` destination {dest:?} cannot be made: {cause}; choose another destination")]
    DestUnmakeable {
        key: Setting,
        dest: PathBuf,
        #[source]
        cause: Errno,
    },
    #[error(
        "`{key}` cannot show {src:?} at {dest:?}, since only one of them is a directory; choose another destination"
    )]
    KindMismatch {
        key: Setting,
        src: PathBuf,
        dest: PathBuf,
    },
    #[error(
        "`{key}` path {path:?} holds a home directory, whose private files would show at another path; name a directory beside or below it"
    )]
    HoldsHome { key: Setting, path: PathBuf },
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
        #[source]
        cause: Errno,
    },
    #[error(
        "`devices` entry {path:?} is not a device node; name one such as \"/dev/kvm\", or \"gpu\""
    )]
    NotADevice { path: PathBuf },
    #[error(
        "`root` {path:?} is not a directory ({cause}); write \"host\", \"minimal\", or the path of an unpacked image"
    )]
    NoRoot {
        path: PathBuf,
        #[source]
        cause: Errno,
    },
    #[error(
        "these settings need {count} mounts, and the limit is 10,000; bind or hide whole directories instead"
    )]
    TooManyMounts { count: usize },
    #[error(
        "HOME {home:?} has {entries} entries to show, each with a mount, which makes {count} mounts where the limit is 10,000; move them into a subdirectory, or set `home_default_deny` to \"all\""
    )]
    CrowdedHome {
        home: PathBuf,
        entries: usize,
        count: usize,
    },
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
