//! What the git audit can find, with the text of each warning.

use std::io;
use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Finding {
    #[error("{path:?} was planted where git would obey it; it has been renamed to {aside:?}")]
    SetAside { path: PathBuf, aside: PathBuf },
    #[error(
        "{path:?} was planted where git will obey it, and cannot be renamed ({cause}); remove it before you run git"
    )]
    RenameFailed { path: PathBuf, cause: io::Error },
    #[error(
        "{0:?} has appeared since the sandbox started, and git will obey it; unless it is yours, remove it"
    )]
    Appeared(PathBuf),
    #[error(
        "{0:?} is a new or changed nested git repository that `protect_git` did not cover; check its config and hooks before you run git in or above it"
    )]
    Repository(PathBuf),
    #[error("there are {0} more such repositories or directories")]
    More(usize),
    #[error(
        "cannot look for a new git repository in {path:?}: {cause}; check it before you run git in or above it"
    )]
    Unsearched { path: PathBuf, cause: io::Error },
    #[error(
        "{0:?} names a program that `git rebase --continue` or the like will run; read it first"
    )]
    RebaseCommand(PathBuf),
}
