//! A command that is about to start.

use std::os::fd::RawFd;
use std::time::Duration;

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyDict;

use crate::child::{Captured, Child, captured};
use crate::engine::{self, SettingsError, raise};
use crate::settings::to_text;
use crate::stdio;

/// The dict that `_arguments.prepare` makes.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(crate) struct Options<'py> {
    cwd: Option<Bound<'py, PyAny>>,
    env: Bound<'py, PyDict>,
    timeout: Option<f64>,
    streams: [Option<RawFd>; 3],
    input: Option<PyBackedBytes>,
    pass_fds: Vec<RawFd>,
    max_output: Option<usize>,
    pty: bool,
}

/// It starts once, and then lets go of its copies of the caller's descriptors.
#[pyclass(module = "bellglass._native")]
pub(crate) struct Command(Option<bellglass::Command>);

impl Command {
    pub(crate) fn new(mut command: bellglass::Command, options: Options<'_>) -> PyResult<Self> {
        if let Some(cwd) = &options.cwd {
            command.current_dir(to_text("cwd", cwd)?);
        }
        if let Some(seconds) = options.timeout {
            // The engine reads zero as no limit, which is also right for a time too long to count.
            command.timeout(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::ZERO));
        }
        change_environment(&mut command, &options.env)?;
        // Before any copy is made, which could take the number of one that is closed.
        stdio::pass(&mut command, &options.pass_fds)?;
        let setters = [
            bellglass::Command::stdin,
            bellglass::Command::stdout,
            bellglass::Command::stderr,
        ];
        for ((name, set), number) in ["stdin", "stdout", "stderr"]
            .into_iter()
            .zip(setters)
            .zip(options.streams)
        {
            if number.is_some() || !options.pty {
                set(&mut command, stdio::from_number(name, number)?);
            }
        }
        if let Some(input) = options.input {
            command.input(input);
        }
        command
            .max_output(options.max_output.unwrap_or(usize::MAX))
            .pty(options.pty);
        Ok(Self(Some(command)))
    }

    fn take(&mut self) -> PyResult<bellglass::Command> {
        self.0
            .take()
            .ok_or_else(|| SettingsError::new_err("this command has been started"))
    }
}

#[pymethods]
impl Command {
    fn spawn(&mut self, py: Python<'_>) -> PyResult<Child> {
        let mut command = self.take()?;
        engine::call(py, move || command.spawn().map(Child::from).map_err(raise))
    }

    /// An exception from a signal handler kills the command.
    fn run<'py>(&mut self, py: Python<'py>) -> PyResult<Captured<'py>> {
        let mut command = self.take()?;
        let output = engine::call(py, move || {
            let mut handled = Ok(());
            let output = command.output_while(|| {
                handled = Python::try_attach(|py| py.check_signals()).unwrap_or(Ok(()));
                handled.is_ok()
            });
            handled.and(output.map_err(raise))
        })?;
        captured(py, output)
    }
}

fn change_environment(
    command: &mut bellglass::Command,
    changes: &Bound<'_, PyDict>,
) -> PyResult<()> {
    for (name, value) in changes {
        let name = to_text("env", &name)?;
        if name.is_empty() || name.as_encoded_bytes().contains(&b'=') {
            return Err(SettingsError::new_err(format!(
                "\"env\" cannot have a variable called {name:?}"
            )));
        }
        if value.is_none() {
            command.env_remove(name);
        } else {
            command.env(name, to_text("env", &value)?);
        }
    }
    Ok(())
}
