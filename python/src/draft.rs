//! Drafts and undo. Each answer is JSON.

use std::path::PathBuf;

use bellglass::Draft;
use pyo3::prelude::*;

use crate::engine::{self, raise, to_json};

#[pyfunction]
pub(crate) fn draft_changes(py: Python<'_>, name: &str) -> PyResult<String> {
    engine::call(py, || to_json(&Draft::new(name).changes().map_err(raise)?))
}

#[pyfunction]
pub(crate) fn draft_apply(
    py: Python<'_>,
    name: &str,
    paths: Vec<PathBuf>,
    force: bool,
) -> PyResult<String> {
    engine::call(py, || {
        let held_back = Draft::new(name).apply_paths(&paths, force).map_err(raise)?;
        to_json(&Vec::from_iter(
            held_back
                .iter()
                .map(|(path, why)| (path.to_string_lossy(), why)),
        ))
    })
}

#[pyfunction]
pub(crate) fn draft_discard(py: Python<'_>, name: &str) -> PyResult<()> {
    engine::call(py, || Draft::new(name).discard().map_err(raise))
}

#[pyfunction]
pub(crate) fn undo(py: Python<'_>, workdir: PathBuf, force: bool) -> PyResult<String> {
    engine::call(py, || {
        to_json(&bellglass::undo(workdir, force).map_err(raise)?)
    })
}
