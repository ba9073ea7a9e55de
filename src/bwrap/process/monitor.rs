//! The process that the caller started. It reports on the sandbox and passes its status on.

use std::convert::Infallible;
use std::fs::File;
use std::io::Read;
use std::os::fd::OwnedFd;

use nix::sys::prctl::set_pdeathsig;
use nix::sys::signal::{Signal, kill};
use nix::sys::stat::stat;
use nix::unistd::{Pid, getppid};

use super::pipes::events;
use crate::bwrap::diagnostics::Printer;
use crate::bwrap::failure::{During, Phase, SetupFailure};
use crate::bwrap::fd::{Inherited, write_all};
use crate::bwrap::setup::Setup;
use crate::sys::capabilities::Capabilities;
use crate::sys::fork::{SingleThreaded, wait_for};

pub(in crate::bwrap) struct Monitor<'setup> {
    pub(super) setup: &'setup Setup,
    pub(super) one_thread: SingleThreaded,
    pub(super) parent: Pid,
    pub(super) child: Pid,
    pub(super) events: OwnedFd,
    /// The sandbox waits for a byte from here.
    pub(super) start_pipe: Option<OwnedFd>,
}

impl Monitor<'_> {
    /// Lets the sandbox start, and exits with the command's status.
    pub(in crate::bwrap) fn run(mut self, printer: Printer) -> Result<Infallible, SetupFailure> {
        if let Err(failure) = self.release_sandbox() {
            let _ = kill(self.child, Signal::SIGKILL).and_then(|()| wait_for(self.child));
            return Err(failure);
        }
        let child = self.child;
        let kept = [
            Some(self.events),
            self.setup.status_fd.as_ref().and_then(Inherited::take),
        ];
        self.one_thread
            .continue_with_only(kept, move |[events, status_fd]| {
                let (was_executed, sent) = events
                    .take()
                    .map_or((false, None), |pipe| read_events(pipe.into()));
                let status = match sent {
                    Some(status) => status,
                    None => match wait_for(child).during(Phase::Wait) {
                        Ok((_, status)) => status,
                        Err(failure) => return printer.fail(failure.into()),
                    },
                };
                if was_executed && let Some(fd) = status_fd {
                    // A reader that has lost interest must not cost the caller the status.
                    let _ = write_all(fd, format!("{{ \"exit-code\": {status} }}\n").as_bytes());
                }
                status
            })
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
            fd.write_all(format!("{{\n    {}\n}}\n", json_members.join(",\n    ")).as_bytes())
                .during(Phase::WriteInfo)?;
        }
        if let Some(fd) = &setup.status_fd {
            fd.write_all(format!("{{ {} }}\n", json_members.join(", ")).as_bytes())
                .during(Phase::WriteInfo)?;
        }
        if let Some(fd) = &setup.info_fd {
            fd.close();
        }
        if let Some(fd) = &setup.userns_block_fd {
            fd.await_byte();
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

/// Reads the pipe to its end. Tells whether the command was executed, which is only told when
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
