//! Asks whether one mount's server answers, and leaves at most one waiting helper for each file system.

use std::ffi::CString;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};
use std::{fmt, fs};

use nix::errno::Errno;
use nix::sys::socket::UnixAddr;
use nix::unistd::geteuid;

use crate::sys::probe::{Question, Reply, ask};

/// How a mount fails.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Outage {
    Stalled,
    Dead(Errno),
}

impl fmt::Display for Outage {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Stalled => formatter.write_str("does not answer"),
            Self::Dead(cause) => write!(formatter, "is dead ({cause})"),
        }
    }
}

static TIME_ALLOWED_MS: AtomicU64 = AtomicU64::new(0);

/// The most time that this process's probes can have taken.
#[cfg(feature = "cli")]
pub(crate) fn time_for_probes() -> Duration {
    Duration::from_millis(TIME_ALLOWED_MS.load(Ordering::Relaxed))
}

/// `device` is as mountinfo spells it. An error means that the question could not be put.
pub(super) fn probe(point: &Path, device: &str, patience: Duration) -> nix::Result<Option<Outage>> {
    let (name, deadline) = (format!("probe-{device}"), Instant::now() + patience);
    let text = |bytes: &[u8]| CString::new(bytes).or(Err(Errno::EINVAL));
    let ask_at = |address| {
        let (path, name) = (text(point.as_os_str().as_bytes())?, text(name.as_bytes())?);
        ask(
            Question {
                path,
                name,
                address,
            },
            deadline,
        )
    };
    TIME_ALLOWED_MS.fetch_add(patience.as_millis() as u64, Ordering::Relaxed);
    let address = format!("bellglass-{}-{name}", geteuid());
    let mut reply = ask_at(Some(UnixAddr::new_abstract(address.as_bytes())?))?;
    // Anyone can take the address, so it only says when to look for an earlier helper.
    if matches!(reply, Reply::AddressTaken) && !has_stuck_helper(&name) {
        reply = ask_at(None)?;
    }
    Ok(match reply {
        // The mount is closed to the caller, or has gone. A read says the same without waiting.
        Reply::Answered(Ok(()) | Err(Errno::EACCES | Errno::EPERM | Errno::ENOENT)) => None,
        Reply::Answered(Err(cause)) => Some(Outage::Dead(cause)),
        Reply::TimedOut | Reply::AddressTaken => Some(Outage::Stalled),
    })
}

/// Whether a process of the caller's called `name` has been killed and still waits. A failed read costs one more helper.
fn has_stuck_helper(name: &str) -> bool {
    let uid = geteuid().as_raw();
    let mut processes = fs::read_dir("/proc").into_iter().flatten().flatten();
    processes.any(|process| {
        process.metadata().is_ok_and(|status| status.uid() == uid)
            && fs::read_to_string(process.path().join("status"))
                .is_ok_and(|status| is_stuck(&status, name))
    })
}

fn is_stuck(status: &str, name: &str) -> bool {
    let field = |key| status.lines().find_map(|line| line.strip_prefix(key));
    let pending = field("ShdPnd:\t").and_then(|set| u64::from_str_radix(set, 16).ok());
    field("Name:\t") == Some(name)
        && field("State:\t").is_some_and(|state| state.starts_with('D'))
        && pending.is_some_and(|set| set & 1 << (libc::SIGKILL - 1) != 0)
}
