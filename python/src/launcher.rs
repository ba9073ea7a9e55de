//! What starts commands: a sandbox or one of its sessions.

use std::ffi::OsString;
use std::time::Duration;

use bellglass::{Command, Sandbox, Session};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::child::Child;
use crate::engine::{self, SettingsError, raise};
use crate::settings::{self, to_text};
use crate::stdio::{self, Streams};

#[pyclass(frozen, module = "bellglass._native")]
pub(crate) struct Launcher {
    sandbox: Sandbox,
    session: Option<Session>,
}

#[pymethods]
impl Launcher {
    #[new]
    fn new(py: Python<'_>, settings: &Bound<'_, PyDict>) -> PyResult<Self> {
        let settings = settings::from_dict(settings)?;
        engine::call(py, || {
            Ok(Self {
                sandbox: Sandbox::new(settings).map_err(raise)?,
                session: None,
            })
        })
    }

    fn session(&self, py: Python<'_>) -> PyResult<Self> {
        engine::call(py, || {
            Ok(Self {
                sandbox: self.sandbox.clone(),
                session: Some(self.sandbox.session().map_err(raise)?),
            })
        })
    }

    fn is_alive(&self, py: Python<'_>) -> PyResult<bool> {
        engine::call(py, || {
            Ok(self.session.as_ref().is_some_and(Session::is_alive))
        })
    }

    fn close(&self, py: Python<'_>) -> PyResult<()> {
        engine::call(py, || {
            if let Some(session) = &self.session {
                session.close();
            }
            Ok(())
        })
    }

    fn explain(&self, py: Python<'_>, path: &Bound<'_, PyAny>) -> PyResult<String> {
        let path = to_text("path", path)?;
        engine::call(py, || {
            engine::to_json(&self.sandbox.explain(path).map_err(raise)?)
        })
    }

    fn describe(&self, py: Python<'_>) -> PyResult<String> {
        engine::call(py, || {
            engine::to_json(&self.sandbox.describe().map_err(raise)?)
        })
    }

    fn spawn(
        &self,
        py: Python<'_>,
        args: Vec<Bound<'_, PyAny>>,
        cwd: Option<&Bound<'_, PyAny>>,
        env: &Bound<'_, PyDict>,
        timeout: Option<f64>,
        streams: Streams,
    ) -> PyResult<Child> {
        let mut command = self.command(
            args.iter()
                .map(|arg| to_text("args", arg))
                .collect::<PyResult<_>>()?,
        )?;
        if let Some(cwd) = cwd {
            command.current_dir(to_text("cwd", cwd)?);
        }
        if let Some(seconds) = timeout {
            // The engine reads zero as no limit, which is also right for a time too long to count.
            command.timeout(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::ZERO));
        }
        change_environment(&mut command, env)?;
        let (stdin, stdout, stderr) = streams;
        command.stdin(stdio::from_number("stdin", stdin)?);
        command.stdout(stdio::from_number("stdout", stdout)?);
        command.stderr(stdio::from_number("stderr", stderr)?);
        engine::call(py, move || command.spawn().map(Child::from).map_err(raise))
    }
}

impl Launcher {
    fn command(&self, args: Vec<OsString>) -> PyResult<Command> {
        let (program, args) = args
            .split_first()
            .ok_or_else(|| SettingsError::new_err("\"args\" is empty; name a program"))?;
        let mut command = match &self.session {
            Some(session) => session.command(program),
            None => self.sandbox.command(program),
        };
        command.args(args);
        Ok(command)
    }
}

fn change_environment(command: &mut Command, changes: &Bound<'_, PyDict>) -> PyResult<()> {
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
