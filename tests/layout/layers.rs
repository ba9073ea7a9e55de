//! A module imports only from earlier rows of the table of modules in `docs/architecture.md`.

use std::collections::BTreeSet;

use crate::imports::imports;
use crate::tree::{Sources, architecture_page, repository_sources, sources, table};

fn violations(page: &str, sources: &Sources) -> BTreeSet<String> {
    let rows = table(page, "| Module");
    // The row and name of the most specific entry that covers a module: `api/outcome` wins over `api`.
    let entry = |module: &[String]| {
        (1..=module.len()).rev().find_map(|length| {
            let name = module[..length].join("/");
            let row = rows
                .iter()
                .position(|row| row.names.contains(&name.as_str()))?;
            Some((row, name))
        })
    };
    let mut found = BTreeSet::new();
    for file in sources.keys() {
        if let Ok(relative) = file.strip_prefix("src") {
            let stem = relative.with_extension("");
            let module: Vec<_> = stem.iter().map(|name| name.display().to_string()).collect();
            if module != ["lib"] && module != ["main"] && entry(&module).is_none() {
                found.insert(format!("`{}` is missing from the table", module[0]));
            }
        }
    }
    for import in imports(sources, "src/lib.rs") {
        if let (Some(from), Some(to)) = (entry(&import.from_module), entry(&import.to_module))
            && from != to
            && from.0 <= to.0
        {
            found.insert(format!(
                "{} imports {}",
                import.from_file.display(),
                import.to_file.display()
            ));
        }
    }
    found
}

#[test]
fn modules_import_only_from_earlier_rows() {
    let found = violations(&architecture_page(), &repository_sources());
    assert!(
        found.is_empty(),
        "against the table in docs/architecture.md: {found:#?}"
    );
}

#[test]
fn an_import_from_a_later_row_or_the_same_row_is_found() {
    let files = sources(&[
        (
            "src/lib.rs",
            "mod api; mod engine; pub use api::outcome::Outcome;",
        ),
        (
            "src/api/mod.rs",
            "pub mod outcome; use crate::engine::Engine;",
        ),
        ("src/api/outcome.rs", "pub struct Outcome;"),
        ("src/engine.rs", "pub struct Engine(crate::Outcome);"),
    ]);
    let check =
        |rows: &str| Vec::from_iter(violations(&format!("| Module |\n|---|\n{rows}"), &files));
    let upward = ["src/engine.rs imports src/api/outcome.rs"];
    assert_eq!(check("| `api/outcome` |\n| `engine` |\n| `api` |"), [""; 0]);
    assert_eq!(check("| `engine` |\n| `api` |"), upward);
    assert_eq!(check("| `api/outcome`, `engine` |\n| `api` |"), upward);
    assert_eq!(check("| `api` |"), ["`engine` is missing from the table"]);
}
