//! Why a draft could not be used, applied or undone.

use std::io;
use std::path::{Path, PathBuf};

use crate::error::{Error, ErrorKind};

const MAX_NAMED: usize = 50;

#[derive(Debug, thiserror::Error)]
pub(crate) enum DraftError {
    #[error("there is no draft {0:?}; `bellglass draft list` shows those that exist")]
    Unknown(String),
    #[error(
        "the draft {0:?} is in use by a running command or session; wait for that to end, or choose another name"
    )]
    InUse(String),
    #[error(
        "the draft {name:?} belongs to the project {workdir:?}; run there, or choose another name"
    )]
    OtherProject { name: String, workdir: PathBuf },
    #[error("{path:?} has format {version}, which a later bellglass wrote; use that one")]
    LaterFormat { path: PathBuf, version: u32 },
    #[error(
        "a draft cannot be kept of {0:?}, which holds HOME or bellglass's state; choose a project's directory"
    )]
    HoldsState(PathBuf),
    #[error(
        "{0:?} is not what commands would find as their working directory; take away the bind that covers it"
    )]
    Moved(PathBuf),
    #[error(
        "the file system of {0:?} cannot hold an overlay's changes; point XDG_STATE_HOME to a local disk"
    )]
    NoOverlay(PathBuf),
    #[error(
        "{path:?} is not in the project {workdir:?}, or the draft has no change there; `bellglass draft diff --stat` lists them"
    )]
    NoSuchChange { path: PathBuf, workdir: PathBuf },
    #[error(
        "there is nothing to undo in {0:?}; for another directory, run it there or give --workdir"
    )]
    NothingToUndo(PathBuf),
    #[error("nothing was applied, since the host has changed {}; apply the draft's other paths by name, or merge its patch (`bellglass draft diff {name}`) by hand", list(.paths))]
    Conflict { name: String, paths: Vec<PathBuf> },
    #[error("nothing was undone, since there are later edits to {}; save those, and use --force to lose them", list(.0))]
    LaterEdits(Vec<PathBuf>),
    #[error("an apply of the draft {name} was cut short, and the host has changed {} since; that stays in the draft, and the rest is applied; go on, or take it back with `bellglass undo`", list(.paths))]
    PartlyApplied { name: String, paths: Vec<PathBuf> },
    #[error("an undo was cut short, and there are later edits to {}; all else is undone; go on, or save those and use `bellglass undo --force`", list(.0))]
    PartlyUndone(Vec<PathBuf>),
    #[error(
        "an apply or an undo was cut short, and its files in {0:?} have been removed, so it can be neither finished nor taken back; check the project, and then go on"
    )]
    StagingGone(PathBuf),
    #[error("cannot {step} {path:?}: {cause}; nothing is lost, so remove the cause and try again")]
    Io {
        step: &'static str,
        path: PathBuf,
        #[source]
        cause: io::Error,
    },
}

fn list(paths: &[PathBuf]) -> String {
    let named =
        Vec::from_iter(paths.iter().take(MAX_NAMED).map(|path| format!("{path:?}"))).join(", ");
    match paths.len().saturating_sub(MAX_NAMED) {
        0 => named,
        more => format!("{named} and {more} more"),
    }
}

impl From<DraftError> for Error {
    fn from(error: DraftError) -> Self {
        let kind = match error {
            DraftError::Conflict { .. }
            | DraftError::LaterEdits(_)
            | DraftError::PartlyApplied { .. }
            | DraftError::PartlyUndone(_) => ErrorKind::Conflict,
            DraftError::Io { .. } | DraftError::StagingGone(_) => ErrorKind::Setup,
            DraftError::NoOverlay(_) => ErrorKind::Unavailable,
            _ => ErrorKind::Settings,
        };
        Self::new(kind, error)
    }
}

/// For `map_err`.
pub(crate) fn failed<E: Into<io::Error>>(
    step: &'static str,
    path: &Path,
) -> impl FnOnce(E) -> Error {
    move |cause| {
        DraftError::Io {
            step,
            path: path.into(),
            cause: cause.into(),
        }
        .into()
    }
}
