//! A started command, shared between Python's threads.

use std::os::fd::{AsFd, IntoRawFd, OwnedFd, RawFd};
use std::sync::{Mutex, MutexGuard, PoisonError, TryLockError};

use bellglass::{Handle, Outcome, Output};
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::engine::{self, Error, raise};
use crate::stdio;

/// Exit status, reason, hint, warnings, denied hosts, and the whole report as JSON.
pub(crate) type OutcomeFields = (
    i32,
    String,
    Option<String>,
    Vec<String>,
    Vec<String>,
    String,
);
/// The outcome, stdout, stderr, and whether either was truncated.
pub(crate) type Captured<'py> = (
    OutcomeFields,
    Bound<'py, PyBytes>,
    Bound<'py, PyBytes>,
    bool,
);

#[pyclass(frozen, module = "bellglass._native")]
pub(crate) struct Child {
    /// A wait holds it only for a short while at a time.
    inner: Mutex<bellglass::Child>,
    handle: Handle,
    owner: u32,
}

impl From<bellglass::Child> for Child {
    fn from(child: bellglass::Child) -> Self {
        Self {
            handle: child.handle(),
            inner: Mutex::new(child),
            owner: std::process::id(),
        }
    }
}

#[pymethods]
impl Child {
    /// Gives the three pipes and the terminal to the caller, who closes them.
    fn take_pipes(&self, py: Python<'_>) -> PyResult<[Option<RawFd>; 4]> {
        engine::call(py, || {
            let mut child = self.lock()?;
            let fds: [Option<OwnedFd>; 4] = [
                child.stdin.take().map(Into::into),
                child.stdout.take().map(Into::into),
                child.stderr.take().map(Into::into),
                child.pty.take().map(Into::into),
            ];
            Ok(fds.map(|fd| fd.map(IntoRawFd::into_raw_fd)))
        })
    }

    /// Has `output` read copies of these.
    fn collect_from(
        &self,
        py: Python<'_>,
        stdout: Option<RawFd>,
        stderr: Option<RawFd>,
    ) -> PyResult<()> {
        engine::call(py, || {
            let mut child = self.lock()?;
            child.stdout = stdout.map(stdio::duplicate).transpose()?.map(Into::into);
            child.stderr = stderr.map(stdio::duplicate).transpose()?.map(Into::into);
            Ok(())
        })
    }

    /// A new descriptor that is readable when `wait`, or else `output`, has something to do.
    fn event_fd(&self, py: Python<'_>, for_output: bool) -> PyResult<RawFd> {
        engine::call(py, || {
            let mut child = self.lock()?;
            let fd = match for_output {
                true => child.output_fd().map_err(raise)?,
                false => child.as_fd().try_clone_to_owned()?,
            };
            Ok(fd.into_raw_fd())
        })
    }

    fn wait(&self, py: Python<'_>, timeout: Option<f64>) -> PyResult<Option<OutcomeFields>> {
        engine::wait(py, timeout, |timeout| {
            self.check_owner()?;
            let outcome = match self.inner.try_lock() {
                Ok(mut child) => child.wait_timeout(timeout),
                Err(TryLockError::Poisoned(child)) => child.into_inner().wait_timeout(timeout),
                // Another thread waits.
                Err(TryLockError::WouldBlock) => {
                    std::thread::sleep(timeout / 10);
                    Ok(None)
                }
            };
            outcome
                .map_err(raise)?
                .as_ref()
                .map(outcome_fields)
                .transpose()
        })
    }

    fn output<'py>(
        &self,
        py: Python<'py>,
        timeout: Option<f64>,
    ) -> PyResult<Option<Captured<'py>>> {
        let output = engine::wait(py, timeout, |timeout| {
            self.lock()?.output_timeout(timeout).map_err(raise)
        })?;
        output.map(|output| captured(py, output)).transpose()
    }

    /// Never blocks.
    fn signal(&self, number: i32) -> PyResult<()> {
        match self.check_owner() {
            Ok(()) => self.handle.signal(number).map_err(raise),
            Err(_) => Ok(()),
        }
    }

    /// Returns when the command is dead.
    fn kill(&self, py: Python<'_>) -> PyResult<()> {
        if self.check_owner().is_err() {
            return Ok(());
        }
        engine::call(py, || {
            // This ends the wait of a thread that holds the lock.
            self.handle.kill().map_err(raise)?;
            self.lock()?.kill().map_err(raise)
        })
    }

    fn hint_from(&self, py: Python<'_>, output: &[u8]) -> PyResult<Option<String>> {
        engine::call(py, || Ok(self.lock()?.hint_from(output)))
    }
}

impl Child {
    /// In a forked copy the lock may be held by a thread that no longer exists, so this comes first.
    fn check_owner(&self) -> PyResult<()> {
        if self.owner == std::process::id() {
            Ok(())
        } else {
            Err(Error::new_err(
                "this command belongs to the process that started it, not to a fork of it",
            ))
        }
    }

    fn lock(&self) -> PyResult<MutexGuard<'_, bellglass::Child>> {
        self.check_owner()?;
        Ok(self.inner.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

fn outcome_fields(outcome: &Outcome) -> PyResult<OutcomeFields> {
    let Outcome {
        exit_code,
        reason,
        hint,
        warnings,
        denied_hosts,
        ..
    } = outcome.clone();
    Ok((
        exit_code,
        reason.to_string(),
        hint,
        warnings,
        denied_hosts,
        engine::to_json(outcome)?,
    ))
}

pub(crate) fn captured(py: Python<'_>, output: Output) -> PyResult<Captured<'_>> {
    // Unlike `PyBytes::new`, this raises `MemoryError` instead of panicking.
    let to_bytes = |bytes: Vec<u8>| {
        PyBytes::new_with(py, bytes.len(), |buffer| {
            buffer.copy_from_slice(&bytes);
            Ok(())
        })
    };
    Ok((
        outcome_fields(&output.status)?,
        to_bytes(output.stdout)?,
        to_bytes(output.stderr)?,
        output.truncated,
    ))
}
