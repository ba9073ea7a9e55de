//! Authenticates the peer of a session socket. A sandbox started before the socket directory existed does not hide it,
//! so both ends check each other.

use std::ffi::OsString;
use std::fmt::Display;
use std::fs::File;
use std::io::Read;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::LazyLock;

use nix::errno::Errno;
use nix::fcntl::{OFlag, open, openat, readlinkat};
use nix::sys::socket::{getsockopt, sockopt};
use nix::sys::stat::Mode;
use nix::unistd::{Pid, geteuid};

use crate::sys::process::{pidfd_open, pidfd_signal};

/// The pidfd of the peer, if it is this user's and is confined exactly as this process is.
pub(super) fn trusted_pidfd(socket: &UnixStream) -> Option<OwnedFd> {
    let peer = getsockopt(socket, sockopt::PeerCredentials).ok()?;
    if peer.uid() != geteuid().as_raw() {
        return None;
    }
    let pidfd = match getsockopt(socket, sockopt::PeerPidfd) {
        // Before Linux 6.5 only the pid is available.
        Err(Errno::ENOPROTOOPT) => pidfd_open(Pid::from_raw(peer.pid())),
        pidfd => pidfd,
    }
    .ok()?;
    static OURS: LazyLock<Option<Confinement>> = LazyLock::new(|| Confinement::of("self"));
    if OURS.is_none() || *OURS != Confinement::of(peer.pid()) {
        return None;
    }
    // If the process is still alive, its pid was not reused while `/proc` was read.
    pidfd_signal(pidfd.as_fd(), 0).ok()?;
    Some(pidfd)
}

#[derive(PartialEq)]
struct Confinement {
    namespaces: [OsString; 3],
    /// The `NoNewPrivs` and `Seccomp` lines of `status`. They reveal a Landlock-only sandbox, which cannot change them
    /// back.
    filters: Vec<Vec<u8>>,
}

impl Confinement {
    fn of(process: impl Display) -> Option<Self> {
        let dir = open(
            format!("/proc/{process}").as_str(),
            OFlag::O_PATH | OFlag::O_CLOEXEC,
            Mode::empty(),
        )
        .ok()?;
        let [user, mount, pid] =
            [c"ns/user", c"ns/mnt", c"ns/pid"].map(|link| readlinkat(&dir, link).ok());
        let mut status = Vec::with_capacity(4096);
        let file = openat(
            &dir,
            c"status",
            OFlag::O_RDONLY | OFlag::O_CLOEXEC,
            Mode::empty(),
        )
        .ok()?;
        File::from(file).read_to_end(&mut status).ok()?;
        let is_about_filters =
            |line: &&[u8]| line.starts_with(b"NoNewPrivs:") || line.starts_with(b"Seccomp");
        let filters = status
            .split(|&byte| byte == b'\n')
            .filter(is_about_filters)
            .map(Vec::from)
            .collect();
        Some(Self {
            namespaces: [user?, mount?, pid?],
            filters,
        })
    }
}
