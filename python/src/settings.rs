//! Converts Python keywords to [`Settings`]. The engine validates the values.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use bellglass::{Settings, Value};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyDict, PyFloat, PyInt, PyList, PyMapping, PyTuple};

use crate::engine::{self, SettingsError};

/// No setting nests deeper than a list of tables. The bound also stops a list that holds itself.
const MAX_DEPTH: u8 = 4;

pub(crate) fn from_dict(keywords: &Bound<'_, PyDict>) -> PyResult<Settings> {
    let mut values = Vec::new();
    for (key, value) in keywords {
        let key = key.str()?.to_string_lossy().into_owned();
        values.push((to_value(&key, &value, 0)?, key));
    }
    engine::call(keywords.py(), || {
        let mut settings = Settings::default();
        for (value, key) in values {
            settings.set(&key, value).map_err(engine::raise)?;
        }
        Ok(settings)
    })
}

fn to_value(key: &str, object: &Bound<'_, PyAny>, depth: u8) -> PyResult<Value> {
    if depth > MAX_DEPTH {
        return Err(SettingsError::new_err(format!(
            "{key:?} is nested too deeply"
        )));
    }
    if let Ok(flag) = object.cast::<PyBool>() {
        Ok(Value::Bool(flag.is_true()))
    } else if object.is_instance_of::<PyInt>() || object.is_instance_of::<PyFloat>() {
        // Past 2^53 a float would change an integer's digits, which matters in the value of a variable.
        let number = object
            .extract::<f64>()
            .ok()
            .filter(|number| number.abs() < 2f64.powi(53));
        number
            .map(Value::Number)
            .ok_or_else(|| SettingsError::new_err(format!("{key:?} has a number out of range")))
    } else if object.is_instance_of::<PyList>() || object.is_instance_of::<PyTuple>() {
        object
            .try_iter()?
            .map(|item| to_value(key, &item?, depth + 1))
            .collect::<PyResult<_>>()
            .map(Value::List)
    } else if let Ok(table) = object.cast::<PyMapping>() {
        let entries = table.items()?.into_iter().map(|item| {
            let (name, value): (Bound<'_, PyAny>, Bound<'_, PyAny>) = item.extract()?;
            Ok((to_text(key, &name)?, to_value(key, &value, depth + 1)?))
        });
        entries.collect::<PyResult<_>>().map(Value::Table)
    } else {
        to_text(key, object).map(Value::Text)
    }
}

/// Takes what `os.fsencode` takes. `key` names the setting or keyword in an error.
pub(crate) fn to_text(key: &str, object: &Bound<'_, PyAny>) -> PyResult<OsString> {
    let text = match object.cast::<PyBytes>() {
        Ok(bytes) => OsString::from_vec(bytes.as_bytes().to_vec()),
        Err(_) => object
            .extract::<PathBuf>()
            .map(PathBuf::into_os_string)
            .map_err(|cause| {
                SettingsError::new_err(format!(
                    "{key:?} cannot take this value: {}",
                    cause.value(object.py())
                ))
            })?,
    };
    if text.as_encoded_bytes().contains(&0) {
        return Err(SettingsError::new_err(format!(
            "{key:?} cannot hold a NUL byte"
        )));
    }
    Ok(text)
}
