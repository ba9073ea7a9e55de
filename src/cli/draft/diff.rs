//! `draft diff`: which changes are shown in full, and how on a terminal.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::{Path, PathBuf};

use super::patch::{Patch, Style, quoted};
use crate::api::outcome::ChangeKind;
use crate::draft::error::failed;
use crate::draft::scan::{Change, Comparison, count};
use crate::draft::tree::Tree;
use crate::error::Result;
use crate::git::pattern::Patterns;

const MAX_IGNORE_BYTES: u64 = 1 << 20;

/// Finds the directories that get one line each.
struct Summed<'a> {
    comparison: &'a Comparison,
    /// Those that the user has named, or that lead to them, are shown in full.
    named: &'a [PathBuf],
    known: HashMap<PathBuf, Option<PathBuf>>,
}

impl Summed<'_> {
    /// The outermost one at or above `dir`.
    fn around(&mut self, dir: &Path) -> Result<Option<PathBuf>> {
        let Some(parent) = dir.parent() else {
            return Ok(None);
        };
        if !self.known.contains_key(dir) {
            let found = match self.around(parent)? {
                None => self.is_summed(dir)?.then(|| dir.to_owned()),
                outer => outer,
            };
            self.known.insert(dir.into(), found);
        }
        Ok(self.known[dir].clone())
    }

    /// The draft's own ignore files count only for a new directory, so they cannot hide an edit.
    fn is_summed(&self, dir: &Path) -> Result<bool> {
        let Comparison { host, upper, .. } = self.comparison;
        if self
            .named
            .iter()
            .any(|path| path.starts_with(host.path.join(dir)))
        {
            return Ok(false);
        }
        Ok(dir.ends_with(".git")
            || dir.ends_with("node_modules")
            || ignores(host, dir)?
            || (host.status(dir)?.is_none() && ignores(upper, dir)?))
    }
}

fn ignores(tree: &Tree, dir: &Path) -> Result<bool> {
    for above in dir.ancestors() {
        let file = above.join(".gitignore");
        if tree.status(&file)?.is_some_and(|status| status.is_file()) {
            let (mut patterns, text) = (
                Patterns::default(),
                tree.read(&file, MAX_IGNORE_BYTES)?.unwrap_or_default(),
            );
            patterns.add_line(&text);
            // A tool's directory often has a file that ignores all of it.
            let ignores_all = text
                .split(|byte| *byte == b'\n')
                .rfind(|line| !line.is_empty())
                == Some(b"*");
            if if above == dir {
                ignores_all
            } else {
                patterns.matches(dir.strip_prefix(above).unwrap_or(dir), true)
            } {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

pub(super) fn print_diff(comparison: &Comparison, named: &[PathBuf], is_stat: bool) -> Result<()> {
    let mut summed = Summed {
        comparison,
        named,
        known: HashMap::new(),
    };
    let (mut full, mut trees) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
    for change in &comparison.changes {
        let is_dir = change
            .new
            .or(change.old)
            .is_some_and(|status| status.is_dir());
        match summed.around(if is_dir {
            &change.path
        } else {
            change.path.parent().unwrap_or(&change.path)
        })? {
            Some(tree) => trees.entry(tree).or_default().push(change),
            None => full.push(change),
        }
    }
    let is_terminal = io::stdout().is_terminal();
    let has_colour =
        is_terminal && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    let mut patch = Patch {
        out: BufWriter::new(io::stdout().lock()),
        is_terminal,
        has_colour,
    };
    let mut write = || -> io::Result<()> {
        // `git apply` skips what comes before the first file.
        for (tree, changes) in &trees {
            patch.line(
                Style::Note,
                format!(
                    "# {}/: {}",
                    quoted("", tree),
                    count(changes.iter().copied())
                )
                .as_bytes(),
            )?;
        }
        for change in &comparison.changes {
            if let Some(why) = &change.held_back {
                patch.line(
                    Style::Removed,
                    format!("# held back: {}: {why}", quoted("", &change.path)).as_bytes(),
                )?;
            }
        }
        let is_beyond_git = |change: &Change| {
            change
                .new
                .or(change.old)
                .is_some_and(|status| !Patch::can_show(&status))
        };
        for change in full
            .iter()
            .filter(|change| !change.is_implied && (is_stat || is_beyond_git(change)))
        {
            let (style, word) = match change.kind() {
                ChangeKind::Added => (Style::Added, "added"),
                ChangeKind::Modified => (Style::Plain, "modified"),
                ChangeKind::Deleted => (Style::Removed, "deleted"),
            };
            let start = if is_stat { "" } else { "# " };
            patch.line(
                style,
                format!(
                    "{start}{word:9} {}",
                    quoted(
                        if change.path.parent().is_none() {
                            "."
                        } else {
                            ""
                        },
                        &change.path
                    )
                )
                .as_bytes(),
            )?;
        }
        if is_stat {
            patch.line(
                Style::Header,
                count(&comparison.changes).to_string().as_bytes(),
            )?;
        } else {
            full.iter()
                .try_for_each(|change| patch.file(comparison, change))?;
        }
        patch.out.flush()
    };
    match write() {
        Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => {
            Err(failed("show the changes to", &comparison.host.path)(cause))
        }
        _ => Ok(()),
    }
}
