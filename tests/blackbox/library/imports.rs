//! The table of modules in `docs/architecture.md` is true.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

/// The row of each module, and of each name that the crate's root exports from one.
type Rows = HashMap<String, usize>;

fn checkout(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn names(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter: char| !letter.is_alphanumeric() && letter != '_')
}

fn rows() -> Rows {
    let page = fs::read_to_string(checkout("docs/architecture.md")).unwrap();
    let table = page
        .lines()
        .skip_while(|line| !line.starts_with("| Module"))
        .take_while(|line| line.starts_with('|'));
    let mut rows = Rows::new();
    for (row, line) in table.enumerate().skip(2) {
        rows.extend(
            line.split('|')
                .nth(1)
                .unwrap()
                .split('`')
                .skip(1)
                .step_by(2)
                .map(|name| (name.into(), row)),
        );
    }
    let root = fs::read_to_string(checkout("src/lib.rs")).unwrap();
    for export in root.split("\npub use ").skip(1) {
        let mut path = names(export.split(';').next().unwrap()).filter(|name| !name.is_empty());
        let row = rows[path.next().unwrap()];
        rows.extend(path.map(|name| (name.into(), row)));
    }
    rows
}

/// The lines of `source`, which is `depth` modules below the root, that reach a module which is not above `module`.
fn against_the_line<'a>(rows: &Rows, module: &str, depth: usize, source: &'a str) -> Vec<&'a str> {
    let own_row = *rows
        .get(module)
        .unwrap_or_else(|| panic!("`{module}` is missing from the table"));
    let is_allowed =
        |name: &str| name == module || rows.get(name).is_some_and(|row| *row < own_row);
    let after = |line: &'a str, root: &str| -> Vec<&str> {
        line.split(root)
            .skip(1)
            .filter_map(|rest| names(rest).next())
            .collect()
    };
    // A group such as `crate::{a, b}` has no first name, and fails. In a nested module, `super` may stop short of the root.
    let offends = |line: &&'a str| {
        after(line, "crate::")
            .into_iter()
            .any(|name| !is_allowed(name))
            || after(line, &"super::".repeat(depth))
                .into_iter()
                .any(|name| rows.contains_key(name) && !is_allowed(name))
    };
    source
        .lines()
        .filter(|line| !line.trim_start().starts_with("//"))
        .filter(offends)
        .collect()
}

#[test]
fn a_module_imports_only_from_those_above_it() {
    let (rows, mut pending, mut offences) = (rows(), vec![checkout("src")], Vec::new());
    while let Some(path) = pending.pop() {
        if path.is_dir() {
            pending.extend(
                fs::read_dir(&path)
                    .unwrap()
                    .map(|entry| entry.unwrap().path()),
            );
            continue;
        }
        let inside = path
            .strip_prefix(checkout("src"))
            .unwrap()
            .with_extension("");
        let modules: Vec<_> = inside
            .iter()
            .map(|name| name.to_str().unwrap())
            .filter(|name| *name != "mod")
            .collect();
        if path.extension().is_some_and(|kind| kind == "rs")
            && !["lib", "main"].contains(&modules[0])
        {
            let source = fs::read_to_string(&path).unwrap();
            let lines = against_the_line(&rows, modules[0], modules.len(), &source);
            offences.extend(
                lines
                    .iter()
                    .map(|line| format!("{}: {}", inside.display(), line.trim())),
            );
        }
    }
    assert!(
        offences.is_empty(),
        "against the table in docs/architecture.md: {offences:#?}"
    );
}

#[test]
fn an_import_against_the_line_is_seen_however_it_is_spelled() {
    let offences = |module, source| against_the_line(&rows(), module, 1, source).len();
    assert_eq!(
        offences(
            "session",
            "use crate::command::Command;\nuse crate::Error;\n/// [`x`](crate::Sandbox)"
        ),
        0
    );
    for source in [
        "use crate::sandbox::Sandbox;",
        "crate::Sandbox::new()",
        "use super::cli;",
        "use crate::{cli, net};",
    ] {
        assert_eq!(offences("session", source), 1, "{source}");
    }
    assert_eq!(
        offences("error", "use crate::sys;"),
        1,
        "the same row is not above"
    );
}
