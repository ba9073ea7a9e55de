//! The process that the caller started. It reports on the sandbox and passes its status on.

use std::fs::File;
use std::io::Read;
use std::os::fd::{AsFd, OwnedFd};

use nix::sys::prctl::set_pdeathsig;
use nix::sys::signal::{Signal, kill};
use nix::sys::stat::stat;
use nix::unistd::{Pid, getppid};

use super::{During, Phase, Setup, SetupFailure, await_byte, events, write_all};
use crate::sys::door::{Capabilities, close_all_but, wait_for};

pub(crate) struct Monitor<'setup> {
    pub(super) setup: &'setup Setup,
    pub(super) parent: Pid,
    pub(super) child: Pid,
    pub(super) events: OwnedFd,
    /// The sandbox waits for a byte from here.
    pub(super) start_pipe: Option<OwnedFd>,
}

impl Monitor<'_> {
    /// Gives the command's status.
    pub(crate) fn wait(mut self) -> Result<u8, SetupFailure> {
        if let Err(failure) = self.release_sandbox() {
            let _ = kill(self.child, Signal::SIGKILL).and_then(|()| wait_for(self.child));
            return Err(failure);
        }
        let status_fd = self.setup.status_fd.as_ref();
        // SAFETY: the gate is closed, and from here on this process uses only these two and then exits.
        unsafe { close_all_but([Some(self.events.as_fd()), status_fd.map(AsFd::as_fd)]) };
        let (was_executed, status) = read_events(self.events.into());
        let status = match status {
            Some(status) => status,
            None => wait_for(self.child).during(Phase::Wait)?.1,
        };
        if let Some(fd) = status_fd.filter(|_| was_executed) {
            // A reader that has lost interest must not cost the caller the status.
            let _ = write_all(fd, format!("{{ \"exit-code\": {status} }}\n").as_bytes());
        }
        Ok(status)
    }

    fn release_sandbox(&mut self) -> Result<(), SetupFailure> {
        let setup = self.setup;
        let json_members = if self.start_pipe.is_some() {
            self.json_members()
        } else {
            Vec::new()
        };
        self.drop_capabilities()?;
        if let Some(fd) = &setup.info_fd {
            write_all(
                fd,
                format!("{{\n    {}\n}}\n", json_members.join(",\n    ")).as_bytes(),
            )
            .during(Phase::WriteInfo)?;
        }
        if let Some(fd) = &setup.status_fd {
            write_all(
                fd,
                format!("{{ {} }}\n", json_members.join(", ")).as_bytes(),
            )
            .during(Phase::WriteInfo)?;
        }
        setup.info_fd.iter().for_each(|fd| fd.close());
        if let Some(fd) = &setup.userns_block_fd {
            await_byte(fd);
        }
        self.start_pipe
            .take()
            .map_or(Ok(()), |start_pipe| write_all(start_pipe, &[0]))
            .map_err(|_| SetupFailure::MonitorGone)
    }

    /// The sandbox's pid and new namespaces, as members of a JSON object.
    fn json_members(&self) -> Vec<String> {
        let namespaces = self
            .setup
            .new
            .each()
            .filter(|(name, _)| *name != "user")
            .filter_map(|(name, _)| {
                let namespace = stat(format!("/proc/{}/ns/{name}", self.child).as_str()).ok()?;
                Some(format!("\"{name}-namespace\": {}", namespace.st_ino))
            });
        [format!("\"child-pid\": {}", self.child)]
            .into_iter()
            .chain(namespaces)
            .collect()
    }

    fn drop_capabilities(&self) -> Result<(), SetupFailure> {
        // In a joined namespace the sandbox may take another uid, and the kernel checks a death signal like any other.
        let must_kill = self.setup.die_with_parent && self.setup.user_namespace.is_some();
        let kept = if must_kill {
            caps::Capability::CAP_KILL.bitmask()
        } else {
            0
        };
        Capabilities {
            effective: kept,
            permitted: kept,
            inheritable: 0,
        }
        .apply()
        .during(Phase::SetCapabilities)?;
        if self.setup.die_with_parent {
            set_pdeathsig(Signal::SIGKILL).during(Phase::SetDeathSignal)?;
            if getppid() != self.parent {
                return Err(SetupFailure::MonitorGone);
            }
        }
        Ok(())
    }
}

/// Listens until the sandbox has nothing more to say. Tells whether the command was executed, which is only told when
/// there is a status descriptor, and gives its status if a pid 1 sent it.
fn read_events(mut pipe: File) -> (bool, Option<u8>) {
    let (mut event, mut was_executed) = ([0; 2], false);
    while pipe.read_exact(&mut event).is_ok() {
        match event {
            [events::ENDED, status] => return (was_executed, Some(status)),
            [kind, _] => was_executed = kind == events::EXECUTING,
        }
    }
    (was_executed, None)
}
