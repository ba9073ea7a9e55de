//! What the git audit can find, with the text of each warning.

use std::io;
use std::path::PathBuf;

use super::rules::Flaw;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Finding {
    #[error(
        "{path:?} was planted where git or another tool would obey it; it has been renamed to {aside:?}"
    )]
    SetAside { path: PathBuf, aside: PathBuf },
    #[error(
        "{path:?} was planted where git will obey it, and cannot be renamed ({cause}); remove it before you run git"
    )]
    RenameFailed { path: PathBuf, cause: io::Error },
    #[error(
        "{0:?} has appeared since the sandbox started, and git will obey it; unless it is yours, remove it"
    )]
    Appeared(PathBuf),
    #[error("{path:?} is not what git makes: {flaw}; it has been renamed to {aside:?}")]
    Flawed {
        path: PathBuf,
        flaw: Flaw,
        aside: PathBuf,
    },
    #[error(
        "{path:?} is not what git makes: {flaw}; unless it is yours, remove it before you run git"
    )]
    Doubtful { path: PathBuf, flaw: Flaw },
    #[error(
        "{git_dir:?} is a git repository that `protect_git` did not cover, and git would obey {path:?}: {flaw}; check it before you run git in or above it"
    )]
    Repository {
        git_dir: PathBuf,
        path: PathBuf,
        flaw: Flaw,
    },
    #[error(
        "the audit of git's files has {0} more findings; check the project before you run git in it"
    )]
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
