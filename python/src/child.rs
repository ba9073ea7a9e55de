//! A started command, shared between Python's threads.

use std::os::fd::{AsFd, IntoRawFd, OwnedFd};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use bellglass::Outcome;
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, poll};
use pyo3::prelude::*;

use crate::engine::{self, Error, raise};
use crate::stdio::Streams;

/// Exit status, reason, hint, warnings, denied hosts, and the whole report as JSON.
pub(crate) type OutcomeFields = (
    i32,
    String,
    Option<String>,
    Vec<String>,
    Vec<String>,
    String,
);

#[pyclass(frozen, module = "bellglass._native")]
pub(crate) struct Child {
    /// Never held during a wait, so that one thread can kill what another waits for.
    inner: Mutex<bellglass::Child>,
    owner: u32,
}

impl From<bellglass::Child> for Child {
    fn from(child: bellglass::Child) -> Self {
        Self {
            inner: Mutex::new(child),
            owner: std::process::id(),
        }
    }
}

#[pymethods]
impl Child {
    /// Gives the pipes to the caller, who closes them.
    fn take_pipes(&self, py: Python<'_>) -> PyResult<Streams> {
        engine::call(py, || {
            let [stdin, stdout, stderr] =
                self.pipes()?.map(|pipe| pipe.map(IntoRawFd::into_raw_fd));
            Ok((stdin, stdout, stderr))
        })
    }

    fn wait(&self, py: Python<'_>, timeout: Option<f64>) -> PyResult<Option<OutcomeFields>> {
        engine::wait(py, timeout, |timeout| {
            self.wait_once(timeout)?
                .as_ref()
                .map(outcome_fields)
                .transpose()
        })
    }

    fn signal(&self, py: Python<'_>, number: i32) -> PyResult<()> {
        self.unless_forked(py, |child| child.signal(number))
    }

    fn kill(&self, py: Python<'_>) -> PyResult<()> {
        self.unless_forked(py, |child| child.kill())
    }

    fn hint_from(&self, py: Python<'_>, output: &[u8]) -> PyResult<Option<String>> {
        engine::call(py, || Ok(self.lock()?.hint_from(output)))
    }
}

impl Child {
    /// In a forked copy the lock may be held by a thread that no longer exists, so the owner is checked first.
    pub(crate) fn lock(&self) -> PyResult<MutexGuard<'_, bellglass::Child>> {
        if self.is_forked() {
            return Err(Error::new_err(
                "this command belongs to the process that started it, not to a fork of it",
            ));
        }
        Ok(self.inner.lock().unwrap_or_else(PoisonError::into_inner))
    }

    pub(crate) fn pipes(&self) -> PyResult<[Option<OwnedFd>; 3]> {
        let mut child = self.lock()?;
        Ok([
            child.stdin.take().map(Into::into),
            child.stdout.take().map(Into::into),
            child.stderr.take().map(Into::into),
        ])
    }

    pub(crate) fn try_wait(&self) -> PyResult<Option<Outcome>> {
        self.lock()?.try_wait().map_err(raise)
    }

    /// A descriptor that is readable when `try_wait` should be called again.
    pub(crate) fn event_fd(&self) -> PyResult<OwnedFd> {
        Ok(self.lock()?.as_fd().try_clone_to_owned()?)
    }

    fn is_forked(&self) -> bool {
        self.owner != std::process::id()
    }

    fn unless_forked(
        &self,
        py: Python<'_>,
        act: impl FnOnce(&bellglass::Child) -> Result<(), bellglass::Error> + Send,
    ) -> PyResult<()> {
        if self.is_forked() {
            return Ok(());
        }
        engine::call(py, || act(&*self.lock()?).map_err(raise))
    }

    fn wait_once(&self, timeout: Duration) -> PyResult<Option<Outcome>> {
        let outcome = self.try_wait()?;
        if outcome.is_some() || timeout.is_zero() {
            return Ok(outcome);
        }
        let event_fd = self.event_fd()?;
        match poll(
            &mut [PollFd::new(event_fd.as_fd(), PollFlags::POLLIN)],
            engine::milliseconds(timeout),
        ) {
            Ok(_) | Err(Errno::EINTR) => self.try_wait(),
            Err(errno) => Err(std::io::Error::from(errno).into()),
        }
    }
}

pub(crate) fn outcome_fields(outcome: &Outcome) -> PyResult<OutcomeFields> {
    let reason = engine::to_json(&outcome.reason)?
        .trim_matches('"')
        .to_owned();
    let Outcome {
        exit_code,
        hint,
        warnings,
        denied_hosts,
        ..
    } = outcome.clone();
    Ok((
        exit_code,
        reason,
        hint,
        warnings,
        denied_hosts,
        engine::to_json(outcome)?,
    ))
}
