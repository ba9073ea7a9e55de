//! No file imports itself through other files.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::path::Path;

use crate::imports::{Import, imports};
use crate::tree::{Sources, repository_sources, sources};

/// The shortest chain of imports that leads from `start` back to it.
fn shortest_cycle<'a>(
    edges: &BTreeMap<&Path, Vec<&'a Import>>,
    start: &Path,
) -> Option<Vec<&'a Import>> {
    let mut seen = BTreeSet::new();
    let mut chains = VecDeque::from([(start, Vec::new())]);
    while let Some((file, chain)) = chains.pop_front() {
        for &import in edges.get(file).into_iter().flatten() {
            let longer = [&chain[..], &[import]].concat();
            if import.to_file == start {
                return Some(longer);
            }
            if seen.insert(&import.to_file) {
                chains.push_back((&import.to_file, longer));
            }
        }
    }
    None
}

/// One line for each file's shortest cycle, without repeats.
fn cycles(sources: &Sources, root: &str) -> Vec<String> {
    let imports = imports(sources, root);
    let mut edges: BTreeMap<&Path, Vec<&Import>> = BTreeMap::new();
    for import in imports.iter().filter(|import| !import.is_reexport) {
        edges.entry(&import.from_file).or_default().push(import);
    }
    let (mut reported, mut lines) = (BTreeSet::new(), Vec::new());
    for start in edges.keys() {
        if let Some(cycle) = shortest_cycle(&edges, start)
            && reported.insert(BTreeSet::from_iter(
                cycle.iter().map(|import| &import.to_file),
            ))
        {
            let mut line = start.display().to_string();
            for import in cycle {
                line += &format!(" -> {} ({})", import.to_file.display(), import.spelling);
            }
            lines.push(line);
        }
    }
    lines
}

#[test]
fn no_import_cycles_between_files() {
    let sources = repository_sources();
    let found = ["src/lib.rs", "init/main.rs"]
        .map(|root| cycles(&sources, root))
        .concat();
    assert!(found.is_empty(), "import cycles:\n{}", found.join("\n"));
}

/// The cycles in a crate where `inner.rs` imports `a.rs`, and `a.rs` holds `code`.
fn cycles_with(code: &str) -> Vec<String> {
    let files = sources(&[
        ("src/lib.rs", "mod a; mod b; pub use b::B as Public;"),
        ("src/a.rs", &format!("pub struct A; {code}")),
        (
            "src/b/mod.rs",
            "#[path = \"../../other/inner.rs\"] pub mod inner; pub use inner::B;",
        ),
        ("other/inner.rs", "pub struct B(crate::a::A);"),
    ]);
    cycles(&files, "src/lib.rs")
}

#[test]
fn a_cycle_is_found_however_it_is_spelled() {
    assert_eq!(
        cycles_with("use crate::b::B;"),
        ["other/inner.rs -> src/a.rs (crate::a::A) -> other/inner.rs (crate::b::B)"]
    );
    for code in [
        "use crate::{\n b::{inner::B},\n};",
        "use super::Public;",
        "fn f() { crate::b::B::new() }",
        "use crate::b::{self}; fn f(_: Vec<b::B>) {}",
        "use crate::b::*; fn f(_: B) {}",
        "fn f() { vec![(1, crate::Public::new())] }",
        "mod nested { use super::super::b::B; }",
        "pub use crate::b::B; fn f(_: B) {}",
    ] {
        assert_eq!(cycles_with(code).len(), 1, "{code}");
    }
}

#[test]
fn reexports_tests_and_comments_make_no_cycle() {
    for code in [
        "pub(crate) use crate::b::B;",
        "#[cfg(test)] mod tests { use crate::b::B; }",
        "/// [`crate::b::B`]\nfn f() {}",
    ] {
        assert_eq!(cycles_with(code), [""; 0], "{code}");
    }
}
