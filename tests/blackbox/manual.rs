//! The README and the manual say what the product does. Each module here runs the blocks of one or two languages, and
//! `python/tests/test_docs.py` runs those of Python and YAML.

mod commands;
mod programs;
mod transcripts;

use std::fs;
use std::path::{Path, PathBuf};

use crate::usage::SETTING_FLAGS;

struct Block {
    /// From the checkout, as in `docs/python.md`.
    page: String,
    line: usize,
    language: String,
    text: String,
}

pub fn checkout() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn pages() -> Vec<PathBuf> {
    let files = ["", "docs"]
        .into_iter()
        .flat_map(|directory| fs::read_dir(checkout().join(directory)).unwrap());
    files
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.extension().is_some_and(|end| end == "md"))
        .collect()
}

fn blocks() -> Vec<Block> {
    let mut found = Vec::new();
    for path in pages() {
        let content = fs::read_to_string(&path).unwrap();
        let page = path.strip_prefix(checkout()).unwrap().to_str().unwrap();
        let mut lines = content.lines().enumerate();
        while let Some((number, fence)) =
            lines.find(|(_, line)| line.trim_start().starts_with("```"))
        {
            let (indent, language) = fence.split_once("```").unwrap();
            let body = lines
                .by_ref()
                .map(|(_, line)| line.strip_prefix(indent).unwrap_or(line));
            let text = body
                .take_while(|line| *line != "```")
                .map(|line| format!("{line}\n"))
                .collect();
            found.push(Block {
                page: page.to_owned(),
                line: number + 1,
                language: language.to_owned(),
                text,
            });
        }
    }
    found
}

pub fn blocks_of(page: &str, language: &str) -> Vec<String> {
    let wanted = blocks()
        .into_iter()
        .filter(|block| block.page == page && block.language == language);
    wanted.map(|block| block.text).collect()
}

/// Reports every faulty block at once.
fn check_each(language: &str, check: impl Fn(&str) -> Result<(), String>) {
    let wanted: Vec<_> = blocks()
        .into_iter()
        .filter(|block| block.language == language)
        .collect();
    assert!(!wanted.is_empty(), "no {language} block was found");
    let fault = |block: &Block| {
        check(&block.text)
            .err()
            .map(|fault| format!("{}:{}: {fault}", block.page, block.line))
    };
    let faults: Vec<_> = wanted.iter().filter_map(fault).collect();
    assert!(faults.is_empty(), "{}", faults.join("\n\n"));
}

#[test]
fn every_block_is_of_a_kind_that_a_test_runs() {
    for Block {
        page,
        line,
        language,
        ..
    } in blocks()
    {
        let is_run = match language.as_str() {
            "console" | "sh" | "toml" | "rust" => true,
            "python" => page == "README.md" || page == "docs/python.md",
            "yaml" => page == "docs/hermes.md",
            _ => false,
        };
        assert!(
            is_run || language == "text",
            "{page}:{line}: no test runs this block; mark a figure as `text`"
        );
    }
}

#[test]
fn links_between_pages_resolve() {
    let mut broken = Vec::new();
    for page in pages() {
        for link in fs::read_to_string(&page).unwrap().split("](").skip(1) {
            let target = link.split([')', '#']).next().unwrap();
            if !target.contains(':') && !page.parent().unwrap().join(target).exists() {
                broken.push(format!("{}: {target}", page.display()));
            }
        }
    }
    assert_eq!(broken, [""; 0]);
}

#[test]
fn manual_names_every_setting_and_every_hidden_store() {
    let [settings, policy] = ["settings", "policy"]
        .map(|page| fs::read_to_string(checkout().join(format!("docs/{page}.md"))).unwrap());
    for flag in SETTING_FLAGS.split_whitespace() {
        assert!(settings.contains(flag), "{flag}");
    }
    for store in crate::hidden::STORES.split_whitespace() {
        assert!(
            policy.contains(store.trim_end_matches('/').rsplit('/').next().unwrap()),
            "{store}"
        );
    }
}
