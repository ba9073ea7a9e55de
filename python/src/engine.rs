//! How every call enters the engine: without the GIL, and with failures turned into the package's exceptions.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use bellglass::ErrorKind;
use pyo3::prelude::*;

pyo3::import_exception!(bellglass._errors, Conflict);
pyo3::import_exception!(bellglass._errors, Error);
pyo3::import_exception!(bellglass._errors, SettingsError);
pyo3::import_exception!(bellglass._errors, Unavailable);

/// The longest that a wait keeps Python from running its signal handlers.
const SIGNAL_CHECK_INTERVAL: Duration = Duration::from_millis(50);

pub(crate) fn raise(error: bellglass::Error) -> PyErr {
    let message = error.to_string();
    match error.kind() {
        ErrorKind::Settings => SettingsError::new_err(message),
        ErrorKind::Unavailable => Unavailable::new_err(message),
        ErrorKind::Conflict => Conflict::new_err(message),
        _ => Error::new_err(message),
    }
}

/// Runs `work` without the GIL. PyO3 would raise a panic as a `BaseException`, which `except Exception` misses.
pub(crate) fn call<T: Send>(
    py: Python<'_>,
    work: impl FnOnce() -> PyResult<T> + Send,
) -> PyResult<T> {
    py.detach(|| catch_unwind(AssertUnwindSafe(work)))
        .unwrap_or_else(|panic| {
            let text = panic
                .downcast_ref::<String>()
                .map(String::as_str)
                .or(panic.downcast_ref::<&str>().copied());
            Err(Error::new_err(format!(
                "internal error, please report it: {}",
                text.unwrap_or("a panic")
            )))
        })
}

/// Repeats `step`, which may block for as long as it is told, until it gives a value or `timeout` seconds have passed.
pub(crate) fn wait<T: Send>(
    py: Python<'_>,
    timeout: Option<f64>,
    step: impl Fn(Duration) -> PyResult<Option<T>> + Sync,
) -> PyResult<Option<T>> {
    let limit = timeout
        .and_then(|seconds| Duration::try_from_secs_f64(seconds.max(0.0)).ok())
        .unwrap_or(Duration::MAX);
    let start = Instant::now();
    loop {
        let value = call(py, || {
            step(
                limit
                    .saturating_sub(start.elapsed())
                    .min(SIGNAL_CHECK_INTERVAL),
            )
        })?;
        if value.is_some() || start.elapsed() >= limit {
            return Ok(value);
        }
        py.check_signals()?;
    }
}

pub(crate) fn to_json(value: &impl serde::Serialize) -> PyResult<String> {
    serde_json::to_string(value)
        .map_err(|error| Error::new_err(format!("cannot give the answer as JSON: {error}")))
}
