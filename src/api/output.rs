//! Collects a command's piped output.

use std::io::{self, PipeReader, Read};
use std::os::fd::AsFd;

use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::poll::{PollFd, PollFlags};

use super::child::Child;
use super::outcome::Outcome;
use crate::error::{Error, Result};
use crate::sys::poll::poll_until;
use crate::sys::terminal::unread_bytes;

/// What [`Command::output`](crate::Command::output) collected.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Output {
    /// How the command ended.
    pub status: Outcome,
    /// What it wrote to stdout until then.
    pub stdout: Vec<u8>,
    /// What it wrote to stderr until then.
    pub stderr: Vec<u8>,
}

impl Child {
    /// Closes the command's input, and collects its piped output until it ends. A background process that still holds
    /// a pipe is not waited for.
    pub fn wait_with_output(mut self) -> Result<Output> {
        self.stdin = None;
        let mut pipes = [self.stdout.take(), self.stderr.take()].map(|pipe| (pipe, Vec::new()));
        let status = self.collect(&mut pipes)?;
        let [(_, stdout), (_, stderr)] = pipes;
        let errors = if stderr.is_empty() { &stdout } else { &stderr };
        Ok(Output {
            status: self.outcome_given(errors).unwrap_or(status),
            stdout,
            stderr,
        })
    }

    fn collect(&mut self, pipes: &mut [(Option<PipeReader>, Vec<u8>); 2]) -> Result<Outcome> {
        let failed = Error::during::<io::Error>("read the command's output");
        for pipe in pipes.iter().filter_map(|(pipe, _)| pipe.as_ref()) {
            fcntl(pipe, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))
                .map_err(|cause| failed(cause.into()))?;
        }
        loop {
            if self.end.is_none() {
                let open = pipes
                    .iter()
                    .filter_map(|(pipe, _)| pipe.as_ref().map(AsFd::as_fd));
                let watched = open.chain([self.as_fd(), self.run.instance.init.as_fd()]);
                let mut watched: Vec<_> = watched
                    .map(|fd| PollFd::new(fd, PollFlags::POLLIN))
                    .collect();
                poll_until(&mut watched, None).map_err(|cause| failed(cause.into()))?;
            }
            let outcome = self.try_wait()?;
            pipes
                .iter_mut()
                .try_for_each(|(pipe, bytes)| read_what_waits(pipe, bytes))
                .map_err(&failed)?;
            if let Some(outcome) = outcome {
                return Ok(outcome);
            }
        }
    }
}

/// Reads no more than is there now, so a writer that never stops cannot hold the caller. Closes the pipe at its end.
fn read_what_waits(pipe: &mut Option<PipeReader>, bytes: &mut Vec<u8>) -> io::Result<()> {
    let Some(reader) = pipe else { return Ok(()) };
    let waiting = unread_bytes(reader.as_fd())?;
    match reader.take(waiting.max(1) as u64).read_to_end(bytes) {
        Ok(0) => *pipe = None,
        Err(error) if error.kind() != io::ErrorKind::WouldBlock => return Err(error),
        _ => {}
    }
    Ok(())
}
