//! `bellglass._native`: the engine, as the Python package calls it. `bellglass/_native.pyi` lists what is here.

mod child;
mod command;
mod draft;
mod engine;
mod launcher;
mod settings;
mod stdio;

use pyo3::prelude::*;

#[pymodule]
mod _native {
    use std::ffi::OsString;

    use pyo3::prelude::*;
    use pyo3::types::PyDict;

    use crate::{engine, settings};

    #[pymodule_export]
    use crate::{child::Child, command::Command, launcher::Launcher};

    #[pymodule_export]
    use crate::draft::{draft_apply, draft_changes, draft_discard, undo};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pyfunction]
    fn doctor(py: Python<'_>, settings: &Bound<'_, PyDict>) -> PyResult<String> {
        let settings = settings::from_dict(settings)?;
        engine::call(py, || engine::to_json(&bellglass::doctor(settings)))
    }

    #[pyfunction]
    fn main(py: Python<'_>, args: Vec<OsString>) -> PyResult<u8> {
        engine::call(py, || Ok(bellglass::cli::main(args)))
    }
}
