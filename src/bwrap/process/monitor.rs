//! The process that the caller started. It reports on the sandbox and passes its status on.

use std::fs::File;
use std::io::Read;
use std::os::fd::{AsFd, OwnedFd};

use nix::sys::prctl::set_pdeathsig;
use nix::sys::signal::{Signal, kill};
use nix::sys::stat::stat;
use nix::unistd::{Pid, getppid};

use super::{During, Failure, Setup, Task, await_byte, news, write_all};
use crate::sys::door::{Capabilities, close_all_but, wait_for};

pub(crate) struct Monitor<'setup> {
    pub(super) setup: &'setup Setup,
    pub(super) parent: Pid,
    pub(super) child: Pid,
    pub(super) news: OwnedFd,
    /// The sandbox waits for a byte from here.
    pub(super) gate: Option<OwnedFd>,
}

impl Monitor<'_> {
    /// Gives the command's status.
    pub(crate) fn wait(mut self) -> Result<u8, Failure> {
        if let Err(failure) = self.release_sandbox() {
            let _ = kill(self.child, Signal::SIGKILL).and_then(|()| wait_for(self.child));
            return Err(failure);
        }
        let status_fd = self.setup.status_fd.as_ref();
        // SAFETY: the gate is closed, and from here on this process uses only these two and then exits.
        unsafe { close_all_but([Some(self.news.as_fd()), status_fd.map(AsFd::as_fd)]) };
        let (was_executed, status) = read_news(self.news.into());
        let status = match status {
            Some(status) => status,
            None => wait_for(self.child).during(Task::Wait)?.1,
        };
        if let Some(fd) = status_fd.filter(|_| was_executed) {
            // A reader that has lost interest must not cost the caller the status.
            let _ = write_all(fd, format!("{{ \"exit-code\": {status} }}\n").as_bytes());
        }
        Ok(status)
    }

    fn release_sandbox(&mut self) -> Result<(), Failure> {
        let setup = self.setup;
        let facts = if self.gate.is_some() {
            self.facts()
        } else {
            Vec::new()
        };
        self.give_up_rights()?;
        if let Some(fd) = &setup.info_fd {
            write_all(
                fd,
                format!("{{\n    {}\n}}\n", facts.join(",\n    ")).as_bytes(),
            )
            .during(Task::WriteInfo)?;
        }
        if let Some(fd) = &setup.status_fd {
            write_all(fd, format!("{{ {} }}\n", facts.join(", ")).as_bytes())
                .during(Task::WriteInfo)?;
        }
        setup.info_fd.iter().for_each(|fd| fd.close());
        if let Some(fd) = &setup.userns_block_fd {
            await_byte(fd);
        }
        self.gate
            .take()
            .map_or(Ok(()), |gate| write_all(gate, &[0]))
            .map_err(|_| Failure::Abandoned)
    }

    /// The sandbox's pid and new namespaces, as members of a JSON object.
    fn facts(&self) -> Vec<String> {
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

    fn give_up_rights(&self) -> Result<(), Failure> {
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
        .during(Task::SetCapabilities)?;
        if self.setup.die_with_parent {
            set_pdeathsig(Signal::SIGKILL).during(Task::SetDeathSignal)?;
            if getppid() != self.parent {
                return Err(Failure::Abandoned);
            }
        }
        Ok(())
    }
}

/// Listens until the sandbox has nothing more to say. Tells whether the command was executed, which is only told when
/// there is a status descriptor, and gives its status if a pid 1 sent it.
fn read_news(mut pipe: File) -> (bool, Option<u8>) {
    let (mut message, mut was_executed) = ([0; 2], false);
    while pipe.read_exact(&mut message).is_ok() {
        match message {
            [news::ENDED, status] => return (was_executed, Some(status)),
            [kind, _] => was_executed = kind == news::EXECUTING,
        }
    }
    (was_executed, None)
}
