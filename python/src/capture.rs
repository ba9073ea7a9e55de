//! Feeds a command its input and collects its output at once, so that neither side can block the other.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use bellglass::Outcome;
use nix::errno::Errno;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyBytes;

use crate::child::{Child, OutcomeFields, outcome_fields};
use crate::engine;
use crate::stdio::{self, Streams};

/// The largest unprivileged pipe size, and the limit of one read. It covers all that an exited command left in the
/// pipe, and still ends if a background process keeps writing.
const PIPE_LIMIT: u64 = 1 << 20;

type Captured<'py> = (OutcomeFields, Bound<'py, PyBytes>, Bound<'py, PyBytes>);

#[pyclass(frozen, module = "bellglass._native")]
pub(crate) struct Capture {
    child: Py<Child>,
    /// Watches the pipes and the command. It is one descriptor, which an event loop can watch in turn.
    epoll: Epoll,
    _event_fd: OwnedFd,
    pipes: Mutex<Pipes>,
}

struct Pipes {
    stdin: Option<File>,
    input: PyBackedBytes,
    written: usize,
    outputs: [(Option<File>, Vec<u8>); 2],
}

#[pymethods]
impl Capture {
    /// Uses copies of `pipes` if the child has given its own away.
    #[new]
    fn new(
        py: Python<'_>,
        child: Py<Child>,
        input: PyBackedBytes,
        pipes: Option<Streams>,
    ) -> PyResult<Self> {
        engine::call(py, || {
            let copy = |fd: Option<RawFd>| fd.map(stdio::duplicate).transpose();
            let [stdin, stdout, stderr] = match pipes {
                Some((stdin, stdout, stderr)) => [copy(stdin)?, copy(stdout)?, copy(stderr)?],
                None => child.get().pipes()?,
            };
            let epoll = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC).map_err(io::Error::from)?;
            let event_fd = child.get().event_fd()?;
            epoll
                .add(&event_fd, EpollEvent::new(EpollFlags::EPOLLIN, 0))
                .map_err(io::Error::from)?;
            let stdin = watch(&epoll, stdin, EpollFlags::EPOLLOUT)?;
            let stdout = watch(&epoll, stdout, EpollFlags::EPOLLIN)?;
            let stderr = watch(&epoll, stderr, EpollFlags::EPOLLIN)?;
            let pipes = Pipes {
                stdin,
                input,
                written: 0,
                outputs: [(stdout, Vec::new()), (stderr, Vec::new())],
            };
            Ok(Self {
                child,
                epoll,
                _event_fd: event_fd,
                pipes: Mutex::new(pipes),
            })
        })
    }

    fn fileno(&self) -> RawFd {
        self.epoll.0.as_raw_fd()
    }

    /// Returns the outcome and both outputs, or `None` if the command is still running after `timeout`.
    fn wait<'py>(&self, py: Python<'py>, timeout: Option<f64>) -> PyResult<Option<Captured<'py>>> {
        let Some((outcome_fields, [stdout, stderr])) =
            engine::wait(py, timeout, |timeout| self.pump(timeout))?
        else {
            return Ok(None);
        };
        Ok(Some((
            outcome_fields,
            to_bytes(py, stdout)?,
            to_bytes(py, stderr)?,
        )))
    }
}

impl Capture {
    fn pump(&self, timeout: Duration) -> PyResult<Option<(OutcomeFields, [Vec<u8>; 2])>> {
        let deadline = Instant::now() + timeout;
        loop {
            // The outcome comes first, so that the reads after it miss nothing.
            let outcome = self.child.get().try_wait()?;
            let mut pipes = self.pipes.lock().unwrap_or_else(PoisonError::into_inner);
            pipes.transfer(&self.epoll)?;
            if let Some(outcome) = outcome {
                return self.finish(outcome, &mut pipes).map(Some);
            }
            drop(pipes);
            let left = deadline.saturating_duration_since(Instant::now());
            if left.is_zero() {
                return Ok(None);
            }
            match self
                .epoll
                .wait(&mut [EpollEvent::empty()], engine::milliseconds(left))
            {
                Ok(0) | Err(Errno::EINTR) => return Ok(None),
                Ok(_) => {}
                Err(errno) => return Err(io::Error::from(errno).into()),
            }
        }
    }

    fn finish(
        &self,
        mut outcome: Outcome,
        pipes: &mut Pipes,
    ) -> PyResult<(OutcomeFields, [Vec<u8>; 2])> {
        pipes.stdin = None;
        let [(_, stdout), (_, stderr)] = std::mem::take(&mut pipes.outputs);
        if outcome.exit_code != 0 {
            outcome.hint = self.child.get().lock()?.hint_from(if stderr.is_empty() {
                &stdout
            } else {
                &stderr
            });
        }
        Ok((outcome_fields(&outcome)?, [stdout, stderr]))
    }
}

impl Pipes {
    /// Moves what can move without blocking, and closes each pipe that is done.
    fn transfer(&mut self, epoll: &Epoll) -> io::Result<()> {
        if let Some(stdin) = &mut self.stdin {
            match stdin.write(&self.input[self.written..]) {
                Ok(count) => self.written += count,
                // A command need not read its input.
                Err(error) if error.kind() == ErrorKind::BrokenPipe => {
                    self.written = self.input.len()
                }
                Err(error) => allow_retry(error)?,
            }
            if self.written == self.input.len() {
                close(epoll, &mut self.stdin)?;
            }
        }
        for (pipe, bytes) in &mut self.outputs {
            match pipe
                .as_mut()
                .map(|pipe| pipe.take(PIPE_LIMIT).read_to_end(bytes))
            {
                Some(Ok(count)) if (count as u64) < PIPE_LIMIT => close(epoll, pipe)?,
                Some(Err(error)) => allow_retry(error)?,
                _ => {}
            }
        }
        Ok(())
    }
}

fn watch(epoll: &Epoll, pipe: Option<OwnedFd>, events: EpollFlags) -> io::Result<Option<File>> {
    let Some(pipe) = pipe else { return Ok(None) };
    fcntl(&pipe, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
    epoll.add(&pipe, EpollEvent::new(events, 0))?;
    Ok(Some(pipe.into()))
}

/// Closing alone would leave the pipe watched for as long as a fork of this process holds a copy.
fn close(epoll: &Epoll, pipe: &mut Option<File>) -> io::Result<()> {
    pipe.take().map_or(Ok(()), |pipe| Ok(epoll.delete(pipe)?))
}

fn allow_retry(error: io::Error) -> io::Result<()> {
    if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) {
        Ok(())
    } else {
        Err(error)
    }
}

/// Unlike `PyBytes::new`, raises `MemoryError` instead of panicking.
fn to_bytes(py: Python<'_>, bytes: Vec<u8>) -> PyResult<Bound<'_, PyBytes>> {
    PyBytes::new_with(py, bytes.len(), |buffer| {
        buffer.copy_from_slice(&bytes);
        Ok(())
    })
}
