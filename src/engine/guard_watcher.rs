//! A thread that puts a guard back as soon as the host has knocked it off, or else ends the sandbox.
//!
//! It restores the guards that the sandbox already had and resolves no policy, since a running command can shape that.

use std::ffi::{CStr, CString};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::thread::JoinHandle;
use std::time::{Duration, Instant, SystemTime};
use std::{fs, io};

use nix::errno::Errno;
use nix::fcntl::AT_FDCWD;
use nix::poll::{PollFd, PollFlags};
use nix::sys::statvfs::{FsFlags, statvfs};
use nix::unistd::Pid;

use super::guard_events::GuardEvents;
use super::guards::{GuardList, Guards, LostGuard};
use crate::host::{PathMap, ancestors};
use crate::launch::Process;
use crate::plan::mount::c_path;
use crate::policy::guards::Guard;
use crate::sys::poll::poll_until;
use crate::sys::status::Status;
use crate::threads::{lock, spawn_without_signals};

/// A command that ends sooner is not watched, and pays for nothing but the thread, if that.
pub(super) const START_DELAY: Duration = Duration::from_millis(3);
/// A thread that is held up by a stalled file system is left behind after this long.
const JOIN_TIMEOUT: Duration = Duration::from_secs(1);

/// Drop it after init has been reaped.
pub(super) struct GuardWatcher {
    thread: Option<JoinHandle<()>>,
    /// Dropping it wakes a thread that has not begun to watch.
    start_permit: Option<Sender<()>>,
    /// Disconnects when the thread has closed its descriptors.
    finished: Receiver<()>,
}

impl GuardWatcher {
    /// It begins at `due`. With none it is for a session, and has begun when this returns.
    pub(super) fn start(
        guards: Arc<Guards>,
        init: &Process,
        due: Option<Instant>,
    ) -> io::Result<Self> {
        let (pid, pidfd, kill) = (init.pid, init.pidfd(), init.killer());
        let ((start_permit, start), (finishing, finished)) = (channel(), channel());
        let (beginning, begun) = channel::<()>();
        let work = move || {
            let _finishing = finishing;
            let delay = due.map_or(Duration::ZERO, |due| {
                due.saturating_duration_since(Instant::now())
            });
            if start.recv_timeout(delay) != Err(RecvTimeoutError::Timeout) {
                return;
            }
            // Also after a panic: the sandbox never outlives its watcher.
            let _kill = OnDrop(kill);
            if let Err(Some(lost)) = watch(&guards, pid, &pidfd, due.is_none().then_some(beginning))
                && !is_exiting(pid, pidfd.as_fd())
            {
                guards.note_lost(lost);
            }
        };
        let thread = spawn_without_signals("bellglass-guard", work)?;
        if due.is_none() {
            // The thread drops the sender.
            let _ = begun.recv_timeout(JOIN_TIMEOUT);
        }
        Ok(Self {
            thread: Some(thread),
            start_permit: Some(start_permit),
            finished,
        })
    }

    /// For a sandbox that is about to be killed, so that the thread ends while the kernel ends the sandbox.
    pub(super) fn cancel_start(&mut self) {
        self.start_permit = None;
    }
}

impl Drop for GuardWatcher {
    fn drop(&mut self) {
        self.cancel_start();
        if self.finished.recv_timeout(JOIN_TIMEOUT) == Err(RecvTimeoutError::Disconnected) {
            self.thread.take().map(JoinHandle::join);
        }
    }
}

struct OnDrop<F: Fn()>(F);

impl<F: Fn()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        self.0();
    }
}

/// Why watching stopped. None if init is exiting anyway.
type Stop = Option<LostGuard>;

fn blind(cause: impl Into<io::Error>) -> Stop {
    Some(LostGuard::Unwatched(cause.into().to_string()))
}

fn watch(
    guards: &Guards,
    pid: Pid,
    init: &OwnedFd,
    mut beginning: Option<Sender<()>>,
) -> Result<(), Stop> {
    let process = directory_in_proc(pid, init.as_fd()).map_err(blind)?;
    let (mut events, mut places) = (GuardEvents::new(beginning.is_some()), Places::default());
    guards.note_protected_files();
    loop {
        let started = Instant::now();
        let mut list = lock(&guards.list);
        let current = list.get_or_insert_with(|| guards.first_list());
        if !Arc::ptr_eq(&places.list, current) {
            places = Places::new(guards, current, &process.join("root"));
        }
        let awaited_path = places.awaits_path();
        events.subscribe(&process, &places.dirs, awaited_path);
        let has_restored = places.restore_lost(guards, init.as_fd())?;
        drop((list, beginning.take()));
        // A path that has just gone needs inotify at once.
        if places.awaits_path() && !awaited_path {
            continue;
        }
        let cost = match has_restored {
            true => Duration::ZERO,
            false => started.elapsed(),
        };
        if !events
            .wait(init.as_fd(), places.awaits_path(), cost)
            .map_err(blind)?
        {
            return Ok(());
        }
    }
}

/// Some kernels refuse the root of a process that has given up its memory with EACCES, and not with ENOENT.
fn is_exiting(pid: Pid, pidfd: BorrowedFd<'_>) -> bool {
    let memory = directory_in_proc(pid, pidfd).and_then(|dir| fs::read(dir.join("statm")));
    let mut ended = [PollFd::new(pidfd, PollFlags::POLLIN)];
    memory.is_ok_and(|sizes| sizes.starts_with(b"0 "))
        || poll_until(&mut ended, Some(Instant::now())) == Ok(true)
}

/// `/proc` may belong to an outer pid namespace, in which the process has another number.
fn directory_in_proc(pid: Pid, pidfd: BorrowedFd<'_>) -> io::Result<PathBuf> {
    if fs::read_link("/proc/self")? == Path::new(&Pid::this().to_string()) {
        return Ok(format!("/proc/{pid}").into());
    }
    let info = fs::read_to_string(format!("/proc/self/fdinfo/{}", pidfd.as_raw_fd()))?;
    let number = info.lines().find_map(|line| line.strip_prefix("Pid:"));
    Ok(Path::new("/proc").join(number.ok_or(Errno::ENODATA)?.trim()))
}

/// What is at a guarded path inside.
#[derive(Clone, Copy, PartialEq)]
enum Found {
    Absent,
    Closed,
    Mount { device: u64, inode: u64 },
    Bare { inode: u64, changed: SystemTime },
}

impl Found {
    /// It opens no descriptor, so a caller that has run out of them is not blind.
    fn at(path: &CStr) -> nix::Result<Self> {
        match Status::cached(AT_FDCWD, path) {
            Ok(status) if status.is_mount_root() => Ok(Self::Mount {
                device: status.device(),
                inode: status.inode,
            }),
            Ok(status) => Ok(Self::Bare {
                inode: status.inode,
                changed: status.changed(),
            }),
            Err(Errno::ENOENT | Errno::ENOTDIR) => Ok(Self::Absent),
            Err(Errno::EACCES) => Ok(Self::Closed),
            Err(cause) => Err(cause),
        }
    }
}

/// The guarded paths as the caller reaches them, through init's root in `/proc`.
#[derive(Default)]
struct Places {
    list: GuardList,
    root: CString,
    /// For each guard of the list its path, and what was there when it last needed nothing.
    paths: Vec<(CString, Option<Found>)>,
    /// The host directories that lead to them, parents first.
    dirs: Vec<CString>,
}

impl Places {
    fn new(guards: &Guards, list: &GuardList, root: &Path) -> Self {
        let reached = |path: &Path| {
            let mut whole = root.as_os_str().to_owned();
            whole.push(path);
            c_path(Path::new(&whole))
        };
        let mut dirs = PathMap::default();
        for needed in list.iter() {
            let holder = guards.launched.view.above(needed.place());
            let shortest = holder.map_or(0, |(dir, _)| dir.as_os_str().len());
            let above = ancestors(needed.place()).skip(1);
            above
                .take_while(|dir| dir.as_os_str().len() >= shortest)
                .for_each(|dir| dirs.insert(dir.into(), ()));
        }
        Self {
            list: Arc::clone(list),
            root: reached(Path::new("/")),
            paths: list
                .iter()
                .map(|needed| (reached(needed.place()), None))
                .collect(),
            dirs: dirs.iter().map(|(dir, ())| reached(dir)).collect(),
        }
    }

    fn awaits_path(&self) -> bool {
        self.paths
            .iter()
            .any(|(_, found)| *found == Some(Found::Absent))
    }

    fn look(&self) -> Result<Vec<Found>, Stop> {
        let found: nix::Result<_> = self.paths.iter().map(|(path, _)| Found::at(path)).collect();
        // Only if the root can still be reached does "absent" or "closed" say anything about a guard.
        match Status::cached(AT_FDCWD, &self.root) {
            Ok(_) => found.map_err(blind),
            Err(Errno::ENOENT | Errno::ESRCH) => Err(None),
            Err(cause) => Err(blind(cause)),
        }
    }

    /// Tells whether a guard had to be restored. One that is lost again meanwhile causes another event.
    fn restore_lost(&mut self, guards: &Guards, init: BorrowedFd<'_>) -> Result<bool, Stop> {
        let before = self.look()?;
        let (mut is_in_doubt, mut exposed) = (false, Vec::new());
        for (index, (needed, found)) in self.list.iter().zip(&before).enumerate() {
            let (path, settled) = &mut self.paths[index];
            let is_read_only = || {
                statvfs(path.as_c_str())
                    .is_ok_and(|status| status.flags().contains(FsFlags::ST_RDONLY))
            };
            let holds = match found {
                Found::Absent => true,
                // The helper may enter a directory that a command has closed.
                Found::Closed => needed.optional,
                Found::Mount { .. } => settled.is_none_or(|settled| settled == *found),
                Found::Bare { .. } if needed.guard == Guard::ReadOnly => is_read_only(),
                Found::Bare { .. } => *settled == Some(*found),
            };
            if holds {
                *settled = Some(*found);
            } else if matches!(found, Found::Bare { .. }) {
                exposed.push(index);
            }
            is_in_doubt |= !holds;
        }
        if !is_in_doubt {
            return Ok(false);
        }
        let restored = Guards::restore(init, &self.list);
        let after = self.look();
        // What the helper left as it was, outside the writable roots, only the caller can reach, and no command.
        let is_out_of_reach = |index: usize| {
            let is_same = after
                .as_ref()
                .is_ok_and(|after| after[index] == before[index]);
            self.list[index].optional && restored.is_ok() && is_same
        };
        let exposed = exposed.into_iter().filter(|index| !is_out_of_reach(*index));
        exposed.for_each(|index| guards.note_exposed(&self.list[index]));
        for (index, found) in after.iter().flatten().enumerate() {
            if !matches!(found, Found::Bare { .. }) || is_out_of_reach(index) {
                self.paths[index].1 = Some(*found);
            }
        }
        match (restored, after) {
            (_, Err(None)) => Err(None),
            (Err(cause), _) => Err(Some(LostGuard::Unrestored(cause))),
            (Ok(()), after) => after.map(|_| true),
        }
    }
}
