//! Authenticates the peer of a session socket. A sandbox started before the socket directory existed does not hide it,
//! so both ends check each other.

use std::ffi::OsString;
use std::fmt::Display;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::OnceLock;

use nix::errno::Errno;
use nix::fcntl::{OFlag, open, openat, readlinkat};
use nix::sys::socket::{getsockopt, sockopt};
use nix::sys::stat::Mode;
use nix::unistd::{Pid, geteuid};

use crate::sys::process::{pidfd_open, pidfd_signal};

/// The pidfd of the peer, if it is this user's and is confined exactly as this process is. An error means that this
/// could not be checked.
pub(super) fn trusted_pidfd(socket: &UnixStream) -> io::Result<Option<OwnedFd>> {
    match check(socket) {
        Err(cause)
            if matches!(
                cause.raw_os_error(),
                Some(libc::EMFILE | libc::ENFILE | libc::ENOMEM)
            ) =>
        {
            Err(cause)
        }
        // The peer has gone, or is closed to this process.
        checked => Ok(checked.unwrap_or(None)),
    }
}

fn check(socket: &UnixStream) -> io::Result<Option<OwnedFd>> {
    let peer = getsockopt(socket, sockopt::PeerCredentials)?;
    if peer.uid() != geteuid().as_raw() {
        return Ok(None);
    }
    let pidfd = match getsockopt(socket, sockopt::PeerPidfd) {
        // Before Linux 6.5 only the pid is available.
        Err(Errno::ENOPROTOOPT) => pidfd_open(Pid::from_raw(peer.pid())),
        pidfd => pidfd,
    }?;
    static OURS: OnceLock<Confinement> = OnceLock::new();
    if OURS.get().is_none() {
        let ours = Confinement::of("self")?;
        OURS.get_or_init(|| ours);
    }
    let is_same = OURS.get() == Some(&Confinement::of(peer.pid())?);
    // If the process is still alive, its pid was not reused while `/proc` was read.
    pidfd_signal(pidfd.as_fd(), 0)?;
    Ok(is_same.then_some(pidfd))
}

#[derive(PartialEq)]
struct Confinement {
    namespaces: [OsString; 3],
    /// The `NoNewPrivs` and `Seccomp` lines of `status`. They reveal a Landlock-only sandbox, which cannot change them
    /// back.
    filters: Vec<Vec<u8>>,
}

impl Confinement {
    fn of(process: impl Display) -> io::Result<Self> {
        let dir = open(
            format!("/proc/{process}").as_str(),
            OFlag::O_PATH | OFlag::O_CLOEXEC,
            Mode::empty(),
        )?;
        let [user, mount, pid] =
            [c"ns/user", c"ns/mnt", c"ns/pid"].map(|link| readlinkat(&dir, link));
        let mut status = Vec::with_capacity(4096);
        let file = openat(
            &dir,
            c"status",
            OFlag::O_RDONLY | OFlag::O_CLOEXEC,
            Mode::empty(),
        )?;
        File::from(file).read_to_end(&mut status)?;
        let is_about_filters =
            |line: &&[u8]| line.starts_with(b"NoNewPrivs:") || line.starts_with(b"Seccomp");
        let filters = status
            .split(|&byte| byte == b'\n')
            .filter(is_about_filters)
            .map(Vec::from)
            .collect();
        Ok(Self {
            namespaces: [user?, mount?, pid?],
            filters,
        })
    }
}
