//! The list of files for a security reviewer in `docs/architecture.md` is current, and covers all unsafe code.

use proc_macro2::{Delimiter, TokenStream, TokenTree};

use crate::tree::{Sources, architecture_page, repository_sources, sources, table};

const HEADING: &str = "# What a security reviewer reads";

/// Reads tokens, so a block in a macro counts, and the word in a comment or string does not.
fn has_unsafe_block(tokens: TokenStream) -> bool {
    let mut after_unsafe = false;
    for token in tokens {
        if let TokenTree::Group(group) = &token
            && (after_unsafe && group.delimiter() == Delimiter::Brace
                || has_unsafe_block(group.stream()))
        {
            return true;
        }
        after_unsafe = matches!(&token, TokenTree::Ident(ident) if ident == "unsafe");
    }
    false
}

fn problems(page: &str, sources: &Sources) -> Vec<String> {
    let rows = table(page, HEADING);
    let mut found = Vec::new();
    for row in rows.iter().filter(|row| !row.names.is_empty()) {
        for name in &row.names {
            if !sources.keys().any(|file| file.starts_with(name)) {
                found.push(format!("{name} does not exist"));
            }
        }
        let actual: usize = sources
            .iter()
            .filter(|(file, _)| row.names.iter().any(|name| file.starts_with(name)))
            .map(|(_, text)| text.lines().count())
            .sum();
        let listed = row.last_cell.replace(',', "").parse::<usize>();
        if !listed.is_ok_and(|listed| listed.abs_diff(actual) * 5 <= actual) {
            found.push(format!(
                "{} has {actual} lines, not {}",
                row.names.join(", "),
                row.last_cell
            ));
        }
    }
    for (file, text) in sources {
        let is_listed = rows
            .iter()
            .flat_map(|row| &row.names)
            .any(|name| file.starts_with(name));
        if !is_listed && has_unsafe_block(text.parse().unwrap()) {
            found.push(format!(
                "{} has an unsafe block and is not listed",
                file.display()
            ));
        }
    }
    found
}

#[test]
fn the_list_is_current_and_covers_every_unsafe_block() {
    let found = problems(&architecture_page(), &repository_sources());
    assert!(
        found.is_empty(),
        "in the list in docs/architecture.md: {found:#?}"
    );
}

#[test]
fn a_missing_file_a_wrong_size_and_unlisted_unsafe_code_are_found() {
    let files = sources(&[
        ("src/sys/raw.rs", &"fn f() { unsafe { g() } }\n".repeat(100)),
        ("src/safe.rs", "// unsafe { }\n"),
    ]);
    let check = |row: &str| {
        problems(
            &format!("#{HEADING}\n\n| Files | Lines |\n|---|---|\n{row}"),
            &files,
        )
    };
    assert_eq!(check("| `src/sys/` | 120 |"), [""; 0]);
    assert_eq!(
        check("| `src/sys/` | 70 |"),
        ["src/sys/ has 100 lines, not 70"]
    );
    assert_eq!(
        check("| `src/sys/raw.rs`, `src/gone.rs` | 100 |"),
        ["src/gone.rs does not exist"]
    );
    assert_eq!(
        check("| `src/safe.rs` | 1 |"),
        ["src/sys/raw.rs has an unsafe block and is not listed"]
    );
}
