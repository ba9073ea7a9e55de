//! The files that the checks read, and Markdown tables.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

/// The text of each Rust file, by its path in the repository.
pub type Sources = BTreeMap<PathBuf, String>;

const REPOSITORY: &str = env!("CARGO_MANIFEST_DIR");

/// Every Rust file under `src/` and `init/`.
pub fn repository_sources() -> Sources {
    let mut sources = Sources::new();
    let mut pending = vec![PathBuf::from("src"), PathBuf::from("init")];
    while let Some(path) = pending.pop() {
        let absolute = Path::new(REPOSITORY).join(&path);
        if absolute.is_dir() {
            for entry in fs::read_dir(absolute).unwrap() {
                pending.push(path.join(entry.unwrap().file_name()));
            }
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            sources.insert(path, fs::read_to_string(absolute).unwrap());
        }
    }
    sources
}

/// A made-up tree, to show that a check can fail.
pub fn sources(files: &[(&str, &str)]) -> Sources {
    files
        .iter()
        .map(|&(path, text)| (path.into(), text.into()))
        .collect()
}

pub fn architecture_page() -> String {
    fs::read_to_string(Path::new(REPOSITORY).join("docs/architecture.md")).unwrap()
}

/// One row of a Markdown table.
pub struct TableRow<'a> {
    /// The words in backticks in the first column.
    pub names: Vec<&'a str>,
    pub last_cell: &'a str,
}

/// The body of the first table at or after the first line that contains `marker`.
pub fn table<'a>(page: &'a str, marker: &str) -> Vec<TableRow<'a>> {
    let lines = page
        .lines()
        .skip_while(|line| !line.contains(marker))
        .skip_while(|line| !line.starts_with('|'))
        .take_while(|line| line.starts_with('|'));
    let mut rows = Vec::new();
    for line in lines.skip(2) {
        let cells: Vec<_> = line.trim().trim_matches('|').split('|').collect();
        rows.push(TableRow {
            names: cells[0].split('`').skip(1).step_by(2).collect(),
            last_cell: cells[cells.len() - 1].trim(),
        });
    }
    assert!(
        !rows.is_empty(),
        "docs/architecture.md has no table at {marker:?}"
    );
    rows
}
