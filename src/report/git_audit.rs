//! Looks, after a command, for what `protect_git` cannot stop with mounts: files that did not exist at the launch.
//!
//! It goes by change times, which no command can set, so nothing has to be listed beforehand.

use std::collections::HashSet;
use std::fs::{self, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, OFlag, renameat};
use nix::time::ClockId;

use crate::engine::instance::Instance;
use crate::git::index::has_stray_submodule;
use crate::host::read_file;
use crate::host::{End, Snapshot, ancestors, rest_below};
use crate::policy::git::{Absent, ProtectedGit};
use crate::sys::by_descriptor;
use crate::sys::open::open_no_symlinks;
use crate::threads::lock;

/// Past this many, repositories are only counted.
const MOST_NAMED: usize = 20;

#[derive(Debug, thiserror::Error)]
enum Finding {
    #[error("{path:?} was planted where git would obey it; it has been renamed to {aside:?}")]
    SetAside { path: PathBuf, aside: PathBuf },
    #[error(
        "{path:?} was planted where git will obey it, and cannot be renamed ({cause}); remove it before you run git"
    )]
    Stuck { path: PathBuf, cause: io::Error },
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

/// A time on the clock that stamps files.
#[derive(Clone, Copy, Default)]
struct Moment(Duration);

impl Moment {
    fn now() -> Self {
        Self(
            ClockId::CLOCK_REALTIME_COARSE
                .now()
                .map(Duration::from)
                .unwrap_or_default(),
        )
    }

    fn precedes(self, status: &Metadata) -> bool {
        let (seconds, nanoseconds) = (status.ctime().max(0) as u64, status.ctime_nsec() as u32);
        // Some file systems keep whole seconds only.
        Duration::new(seconds, nanoseconds) >= self.0
            || (nanoseconds == 0 && seconds + 2 > self.0.as_secs())
    }

    fn precedes_change_of(self, path: &Path) -> bool {
        path.symlink_metadata()
            .is_ok_and(|status| self.precedes(&status))
    }
}

/// What one sandbox has looked at and said so far.
pub(crate) struct GitAudit {
    launched: Moment,
    reported: Mutex<HashSet<PathBuf>>,
}

impl GitAudit {
    pub(crate) fn new() -> Self {
        Self {
            launched: Moment::now(),
            reported: Mutex::default(),
        }
    }

    /// The warnings after a command that ran for `wall`.
    pub(crate) fn look(&self, watch: &ProtectedGit, wall: Duration) -> Vec<String> {
        const TICK: Duration = Duration::from_millis(10);
        let started = Moment(Moment::now().0.saturating_sub(wall + TICK));
        let mut reported = lock(&self.reported);
        let planted = watch
            .absent
            .iter()
            .filter_map(|(path, absent)| disarm(path, absent, started));
        let mut findings: Vec<_> = planted.collect();
        findings.retain(
            |finding| !matches!(finding, Finding::Appeared(path) if !reported.insert(path.clone())),
        );

        for (git_dir, hash_bytes) in watch.git_dirs.iter() {
            findings.extend(unfinished_commands(git_dir, started).map(Finding::RebaseCommand));
            if has_new_index(git_dir, started) && has_stray_submodule(git_dir, *hash_bytes) {
                findings.extend(put_away(&git_dir.join("index")));
            }
        }
        let mut found = Search::run(watch, self.launched);
        if let Some(workdir) = watch.searched.as_ref().filter(|_| watch.is_in_repository) {
            // A repository in the working directory itself would take the place of the user's.
            for (repository, vital) in [(workdir.clone(), "HEAD"), (workdir.join(".git"), ".git")] {
                let is_usurper = |(path, cause): &mut (PathBuf, Option<io::Error>)| {
                    *path == repository && cause.is_none()
                };
                if started.precedes_change_of(&workdir.join(vital))
                    && found.extract_if(.., is_usurper).count() > 0
                {
                    findings.extend(put_away(&workdir.join(vital)));
                }
            }
        }
        let found = found
            .into_iter()
            .filter(|(path, _)| reported.insert(path.clone()));
        let mut found = found.map(|(path, cause)| match cause {
            None => Finding::Repository(path),
            Some(cause) => Finding::Unsearched { path, cause },
        });
        findings.extend(found.by_ref().take(MOST_NAMED));
        findings.extend(
            Some(found.count())
                .filter(|more| *more > 0)
                .map(Finding::More),
        );
        findings.iter().map(ToString::to_string).collect()
    }
}

impl Instance {
    /// For a session that has ended: a background job may have planted one since the last command.
    pub(crate) fn set_aside_commondirs(&self) {
        let watched = self
            .policy
            .git
            .absent
            .iter()
            .filter(|(_, absent)| absent.is_never_legitimate);
        watched
            .filter(|_| self.init.is_ours())
            .for_each(|(path, absent)| drop(disarm(path, absent, Moment::default())));
    }
}

/// Renames what has come to be at `path`, or the symlink or closed directory on the way that could lead to it.
fn disarm(path: &Path, absent: &Absent, started: Moment) -> Option<Finding> {
    let lookup = Snapshot::default().lookup(path);
    let planted = match (lookup.steps.first(), &lookup.end) {
        (Some(link), _) => link.as_path(),
        (None, End::Missing { .. }) => return None,
        (None, End::Present(_)) => path,
        (None, End::Blocked { .. }) => &absent.first,
    };
    let mut way = ancestors(planted).take_while(|step| rest_below(step, &absent.first).is_some());
    let is_old = |step: &Path| {
        step.symlink_metadata()
            .is_ok_and(|status| !started.precedes(&status))
    };
    // Between the commands of a session, the user may have made it.
    if !absent.is_never_legitimate && way.all(is_old) {
        return Some(Finding::Appeared(planted.into()));
    }
    put_away(planted)
}

fn put_away(planted: &Path) -> Option<Finding> {
    match set_aside(planted) {
        Ok(aside) => Some(Finding::SetAside {
            path: planted.into(),
            aside,
        }),
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => None,
        Err(cause) => Some(Finding::Stuck {
            path: planted.into(),
            cause,
        }),
    }
}

fn set_aside(path: &Path) -> io::Result<PathBuf> {
    let (dir, name) = path.parent().zip(path.file_name()).ok_or(Errno::EINVAL)?;
    let dir = open_no_symlinks(AT_FDCWD, dir, OFlag::O_PATH)?;
    let mut aside = name.to_owned();
    // The name cannot be foreseen, so nothing can be put in its way.
    aside.push(format!(
        ".planted-{:x}",
        std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), path) as u32
    ));
    let rename = || renameat(&dir, name, &dir, aside.as_os_str());
    if let Err(cause) = rename() {
        if cause == Errno::EACCES {
            let path = by_descriptor(&dir);
            fs::set_permissions(
                &path,
                Permissions::from_mode(fs::metadata(&path)?.mode() | 0o700),
            )?;
        }
        rename()?;
    }
    Ok(path.with_file_name(aside))
}

/// The files of an unfinished rebase or cherry-pick that have come to name a program.
fn unfinished_commands(git_dir: &Path, since: Moment) -> impl Iterator<Item = PathBuf> {
    let is_exec: fn(&[u8]) -> bool = |line| {
        matches!(
            line.trim_ascii().split(u8::is_ascii_whitespace).next(),
            Some(b"x" | b"exec")
        )
    };
    // A strategy with a slash in it is a path to a program.
    let has_slash: fn(&[u8]) -> bool = |line| line.contains(&b'/');
    let files = [
        ("rebase-merge/git-rebase-todo", is_exec),
        ("rebase-merge/strategy", has_slash),
        ("rebase-apply/strategy", has_slash),
        ("sequencer/todo", is_exec),
        ("sequencer/opts", has_slash),
    ];
    files.into_iter().filter_map(move |(name, runs)| {
        let file = git_dir.join(name);
        let is_new = file.symlink_metadata().is_ok()
            && file
                .ancestors()
                .take(2)
                .any(|path| since.precedes_change_of(path));
        let names_program = || {
            read_file(&file, 16 << 20)
                .map_or(true, |text| text.split(|byte| *byte == b'\n').any(runs))
        };
        (is_new && names_program()).then_some(file)
    })
}

fn has_new_index(git_dir: &Path, since: Moment) -> bool {
    let mut entries = fs::read_dir(git_dir).into_iter().flatten().flatten();
    entries.any(|entry| {
        entry.file_name().to_string_lossy().contains("index")
            && since.precedes_change_of(&entry.path())
    })
}

/// A walk over the directories that a command could write, for repositories that are not protected.
struct Search<'a> {
    watch: &'a ProtectedGit,
    since: Moment,
    pending: Vec<PathBuf>,
    /// A repository, or a directory with why it could not be searched.
    found: Vec<(PathBuf, Option<io::Error>)>,
}

impl<'a> Search<'a> {
    fn run(watch: &'a ProtectedGit, since: Moment) -> Vec<(PathBuf, Option<io::Error>)> {
        let is_outermost = |dir: &&Path| {
            watch.git_dirs.covering(dir).count() == 1
                && watch
                    .searched
                    .as_ref()
                    .is_some_and(|workdir| rest_below(dir, workdir).is_none())
        };
        let elsewhere = watch
            .git_dirs
            .iter()
            .map(|(dir, _)| dir)
            .filter(is_outermost)
            .map(Path::to_owned);
        let pending = elsewhere.chain(watch.searched.clone()).collect();
        let mut search = Self {
            watch,
            since,
            pending,
            found: Vec::new(),
        };
        while let Some(dir) = search.pending.pop() {
            match search.visit(&dir) {
                Err(cause) if cause.kind() == io::ErrorKind::NotFound => {}
                Err(cause)
                    if cause.kind() == io::ErrorKind::PermissionDenied
                        && !since.precedes_change_of(&dir) => {}
                result => search
                    .found
                    .extend(result.err().map(|cause| (dir, Some(cause)))),
            }
        }
        search.found.sort_by(|left, right| left.0.cmp(&right.0));
        search.found
    }

    fn visit(&mut self, dir: &Path) -> io::Result<()> {
        let status = dir.symlink_metadata()?;
        // Most directories have no others in them, which their link count tells, and have gained nothing.
        if status.nlink() == 2 && !self.since.precedes(&status) {
            return Ok(());
        } else if !status.is_dir() {
            self.found
                .extend(self.since.precedes(&status).then(|| (dir.into(), None)));
            return Ok(());
        }
        let mut has_head = false;
        for entry in fs::read_dir(dir)? {
            let entry = entry?;
            let name = entry.file_name();
            has_head |= name == "HEAD";
            if name == ".git" {
                self.judge(entry.path());
            }
            let is_link_to_modules = || name == "modules" && self.watch.git_dirs.get(dir).is_some();
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) || is_link_to_modules() {
                self.pending.push(entry.path());
            }
        }
        // Git also takes a directory that looks like a bare repository for one.
        let has = |name| dir.join(name).symlink_metadata().is_ok();
        if has_head
            && !dir.ends_with(".git")
            && (has("commondir") || (has("objects") && has("refs")))
        {
            self.judge(dir.into());
        }
        Ok(())
    }

    fn judge(&mut self, git_dir: PathBuf) {
        let is_covered =
            self.watch.git_dirs.get(&git_dir).is_some() || self.watch.kept.get(&git_dir).is_some();
        let hooks = || {
            fs::read_dir(git_dir.join("hooks"))
                .into_iter()
                .flatten()
                .flatten()
                .map(|hook| hook.path())
        };
        let files =
            ["config", "config.worktree", "commondir", "hooks"].map(|name| git_dir.join(name));
        if !is_covered
            && [git_dir.clone()]
                .into_iter()
                .chain(files)
                .chain(hooks())
                .any(|path| self.since.precedes_change_of(&path))
        {
            self.found.push((git_dir, None));
        }
    }
}
