//! Decides whether a git directory outside the working directory may be made writable.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::git::config::Config;
use crate::git::repository::{Repository, has_entry, pointer};
use crate::host::Host;

/// Whether the git directory is the caller's, and is the work tree's own `.git` or points back at the work tree. A
/// command can make `.git` point anywhere, but cannot make that place point back.
pub(super) fn is_trusted(repository: &Repository, host: &Host) -> bool {
    let (files, dot_git) = (&host.files, repository.top.join(".git"));
    let leads_to = |path: Option<PathBuf>, place: &Path| {
        path.is_some_and(|path| files.lookup(&path).path == place)
    };
    let points_back = if repository.git_dir == dot_git {
        true
    } else if repository.git_dir != repository.common {
        leads_to(pointer(files, &repository.git_dir, "gitdir", ""), &dot_git)
            && leads_to(
                pointer(files, &repository.git_dir, "commondir", ""),
                &repository.common,
            )
    } else {
        let config = Config::default()
            .with_local(host, &repository.git_dir, &repository.common)
            .unwrap_or_default();
        leads_to(
            config
                .get("core.worktree")
                .map(|top| repository.git_dir.join(top)),
            &repository.top,
        )
    };
    // A command can make a project look like a git directory, but cannot rename it.
    let is_git_name = |name: &OsStr| name.as_bytes().ends_with(b".git") || name == ".bare";
    let is_module = repository
        .common
        .ancestors()
        .any(|dir| dir.ends_with("modules") && dir.iter().any(is_git_name));
    let is_owned = |dir: &Path| {
        files
            .lookup(dir)
            .meta()
            .is_some_and(|meta| meta.owner == host.caller.uid)
    };
    points_back
        && (repository.common.file_name().is_some_and(is_git_name) || is_module)
        && ["HEAD", "objects", "refs"]
            .iter()
            .all(|name| has_entry(files, &repository.common, name))
        && [&repository.top, &repository.git_dir, &repository.common]
            .into_iter()
            .all(|dir| is_owned(dir))
}
