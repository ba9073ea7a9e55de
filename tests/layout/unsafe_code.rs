//! Only `sys` and `launch` may hold unsafe code, and the library runs nothing before a program's `main`.

use std::path::Path;

use proc_macro2::{TokenStream, TokenTree};
use syn::{Attribute, Item, Meta};

use crate::tree::{Sources, repository_sources, sources};

const MAY_BE_UNSAFE: [&str; 2] = ["launch", "sys"];

/// Each can put a function in `.init_array`, or in another section that the loader runs.
const CONSTRUCTOR_WORDS: [&str; 5] = ["link_section", "asm", "global_asm", "ctor", "dtor"];

fn forbids_unsafe(attribute: &Attribute) -> bool {
    matches!(&attribute.meta, Meta::List(list)
        if list.path.is_ident("forbid") && has_word(list.tokens.clone(), "unsafe_code"))
}

/// Reads tokens, so a word in a macro counts, and one in a comment or string does not.
fn has_word(tokens: TokenStream, word: &str) -> bool {
    tokens.into_iter().any(|token| match token {
        TokenTree::Ident(ident) => ident == word,
        TokenTree::Group(group) => has_word(group.stream(), word),
        _ => false,
    })
}

/// The modules of a crate root that do not forbid unsafe code. Unlike `deny`, `forbid` cannot be undone further in.
fn modules_that_may_be_unsafe(root: &str) -> Vec<String> {
    let mut names = Vec::new();
    for item in syn::parse_file(root).unwrap().items {
        if let Item::Mod(module) = item
            && !module.attrs.iter().any(forbids_unsafe)
        {
            names.push(module.ident.to_string());
        }
    }
    names.sort();
    names
}

fn constructors(sources: &Sources) -> Vec<String> {
    let mut found = Vec::new();
    // Init is a program of its own, but shares its protocol with the library.
    let in_library = |file: &Path| file.starts_with("src") || file == Path::new("init/protocol.rs");
    for (file, text) in sources.iter().filter(|(file, _)| in_library(file)) {
        let tokens: TokenStream = text.parse().unwrap();
        for word in CONSTRUCTOR_WORDS {
            if has_word(tokens.clone(), word) {
                found.push(format!("{} uses {word}", file.display()));
            }
        }
    }
    found
}

#[test]
fn every_module_but_sys_and_launch_forbids_unsafe_code() {
    let root = &repository_sources()[Path::new("src/lib.rs")];
    assert_eq!(
        modules_that_may_be_unsafe(root),
        MAY_BE_UNSAFE,
        "put #[forbid(unsafe_code)] on the `mod` line in src/lib.rs"
    );
    assert!(!has_word(root.parse().unwrap(), "unsafe"));
}

#[test]
fn a_module_that_does_not_forbid_unsafe_code_is_found() {
    let root = "#[forbid(unsafe_code)] mod good; mod bare; #[deny(unsafe_code)] mod denies;
        #[forbid(unused)] mod other; #[cfg_attr(test, forbid(unsafe_code))] mod sometimes;";
    assert_eq!(
        modules_that_may_be_unsafe(root),
        ["bare", "denies", "other", "sometimes"]
    );
}

#[test]
fn the_library_has_no_constructor() {
    assert_eq!(constructors(&repository_sources()), [""; 0]);
}

#[test]
fn a_constructor_is_found() {
    let files = sources(&[
        (
            "src/a.rs",
            r#"#[unsafe(link_section = ".init_array")] static F: fn() = f;"#,
        ),
        ("src/b.rs", "#[ctor::ctor] fn f() {}"),
        ("src/c.rs", "// link_section\n"),
    ]);
    assert_eq!(
        constructors(&files),
        ["src/a.rs uses link_section", "src/b.rs uses ctor"]
    );
}
