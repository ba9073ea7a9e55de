//! What starts commands: a sandbox or one of its sessions.

use bellglass::{Sandbox, Session};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::command::{Command, Options};
use crate::engine::{self, SettingsError, raise};
use crate::settings::{self, to_text};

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

    /// Returns the warnings about its draft.
    fn close(&self, py: Python<'_>) -> PyResult<Vec<String>> {
        engine::call(py, || {
            self.session
                .as_ref()
                .map_or(Ok(Vec::new()), Session::finish)
                .map_err(raise)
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

    fn command(&self, args: Vec<Bound<'_, PyAny>>, options: Options<'_>) -> PyResult<Command> {
        let args: Vec<_> = args
            .iter()
            .map(|arg| to_text("args", arg))
            .collect::<PyResult<_>>()?;
        let (program, args) = args
            .split_first()
            .ok_or_else(|| SettingsError::new_err("\"args\" is empty; name a program"))?;
        let mut command = match &self.session {
            Some(session) => session.command(program),
            None => self.sandbox.command(program),
        };
        command.args(args);
        Command::new(command, options)
    }
}
