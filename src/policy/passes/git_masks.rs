//! Keeps git from recording a mask as a file's new content.
//!
//! Git is told to ignore every masked path, which settles the untracked ones. A tracked file gets a blank stand-in with
//! the size and time that the index remembers, so git finds it unchanged. Where git reads it all the same, a filter
//! answers with the content in the index.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::patterns::gitignore_lines;
use crate::error::{Error, ErrorKind, Result};
use crate::git::config::{Config, user_file};
use crate::git::index;
use crate::git::index::Tracked;
use crate::git::pattern::Patterns;
use crate::git::repository::Repository;
use crate::host::{Entry, FileKind, PathMap, Snapshot, ancestors, parent, rest_below};
use crate::policy::builder::PolicyBuilder;
use crate::policy::git::{StandIn, StandInKind};
use crate::policy::hidden::Class;
use crate::policy::origin::Origin;
use crate::policy::view::{Kind, Node};
use crate::policy::warning::Warning;

/// `/dev` is the sandbox's own under every root.
const DIRECTORY: &str = "/dev/.git-masks";
const FILTER: &str = "filter=bellglass";
const SETTINGS: &str = "[core]\n\tcheckStat = minimal\n\ttrustctime = false\n\
    [filter \"bellglass\"]\n\tclean = git cat-file blob :0:%f\n\tsmudge = cat\n\trequired = true\n";
/// Each is a file that every launch has to make.
const MAX_STAND_INS: usize = 10_000;

#[derive(Debug, thiserror::Error)]
#[error(
    "git tracks over 10,000 hidden files in {0:?}, and would record some as deleted; narrow `hide` and `hide_patterns`"
)]
struct TooManyTracked(PathBuf);

/// The masks in one work tree: each path from its top, with where the mask is inside.
struct Masked {
    repository: Repository,
    masks: PathMap<PathBuf>,
}

/// The paths for which the project's own attributes set or unset a filter, as git-crypt and LFS do.
struct OwnFilters<'a> {
    files: &'a Snapshot,
    repository: &'a Repository,
    by_directory: HashMap<PathBuf, Option<Patterns>>,
}

impl OwnFilters<'_> {
    fn may_apply_to(&mut self, path: &Path) -> bool {
        path.ancestors().skip(1).any(|dir| {
            let patterns = self
                .by_directory
                .entry(dir.into())
                .or_insert_with(|| Self::read(self.files, self.repository, dir));
            let rest = path.strip_prefix(dir).unwrap_or(path);
            patterns
                .as_ref()
                .is_none_or(|patterns| patterns.matches(rest, false))
        })
    }

    /// None if it cannot be told.
    fn read(
        files: &Snapshot,
        Repository { top, common, .. }: &Repository,
        dir: &Path,
    ) -> Option<Patterns> {
        let private = dir
            .as_os_str()
            .is_empty()
            .then(|| common.join("info/attributes"));
        let paths = private
            .into_iter()
            .chain([top.join(dir).join(".gitattributes")]);
        let mut patterns = Patterns::default();
        for text in paths.filter_map(|path| files.read(&path, 100 << 20).ok()) {
            for line in String::from_utf8_lossy(&text)
                .lines()
                .filter(|line| line.contains("filter"))
            {
                let is_plain = |word: &&str| !word.starts_with('"') && !word.starts_with("[attr]");
                patterns.add_line(line.split_whitespace().next().filter(is_plain)?.as_bytes());
            }
        }
        Some(patterns)
    }
}

/// The files that git reads in place of the user's own ignore and attributes files.
struct Lists {
    ignored: Vec<u8>,
    attributes: Vec<u8>,
}

impl Lists {
    fn add(&mut self, is_negated: bool, pattern: &[u8]) {
        let (sign, attribute) = if is_negated {
            ("!", "!filter")
        } else {
            ("", FILTER)
        };
        self.ignored
            .extend([sign.as_bytes(), pattern, b"\n"].concat());

        // Attributes belong to files, and a pattern for a directory does not reach those in it.
        let mut assign = |files: &[u8]| {
            self.attributes
                .extend([&quoted(files)[..], b" ", attribute.as_bytes(), b"\n"].concat())
        };
        let directory = pattern.strip_suffix(b"/");
        if directory.is_none() {
            assign(pattern);
        }
        assign(&[directory.unwrap_or(pattern), b"/**"].concat());
    }
}

/// Puts a backslash before each of `special`.
fn escaped(text: &[u8], special: &[u8]) -> Vec<u8> {
    text.iter()
        .flat_map(|byte| {
            special
                .contains(byte)
                .then_some(b'\\')
                .into_iter()
                .chain([*byte])
        })
        .collect()
}

/// A pattern that matches `path`. A line cannot hold a line end, so a wildcard stands for one.
fn literal(path: &Path) -> Vec<u8> {
    let pattern = escaped(path.as_os_str().as_bytes(), b"\\*?[ ");
    pattern
        .into_iter()
        .map(|byte| {
            if matches!(byte, b'\n' | b'\r') {
                b'?'
            } else {
                byte
            }
        })
        .collect()
}

fn quoted(text: &[u8]) -> Vec<u8> {
    [b"\"", &escaped(text, b"\\\"")[..], b"\""].concat()
}

impl PolicyBuilder<'_> {
    pub(crate) fn hide_masks_from_git(&mut self) -> Result<()> {
        let has_masked_store = self.policy.hidden.files.iter().any(|(path, found)| {
            found.class == Class::Optional && self.policy.view.lies_in_writable_root(path)
        });
        if self.settings.hide.is_empty()
            && self.settings.hide_patterns.is_empty()
            && !has_masked_store
        {
            return Ok(());
        }
        let work_trees = self.masked_work_trees();
        if work_trees.is_empty() {
            return Ok(());
        }
        let patterns = gitignore_lines(&self.settings.hide_patterns)?;
        let (global, mut includes) = (Config::global(self.host)?, Vec::new());
        for (number, masked) in work_trees.values().enumerate() {
            let Repository {
                git_dir, common, ..
            } = &masked.repository;
            let config = global.with_local(self.host, git_dir, common)?;
            self.add_stand_ins(masked, &config)?;
            let name = self.describe_masks(number, masked, &config, &patterns);
            for (place, _) in self.policy.view.places(git_dir) {
                let condition = quoted(&[b"gitdir:", &literal(&place)[..]].concat());
                includes.extend(
                    [
                        b"[includeIf ",
                        &condition[..],
                        b"]\n\tpath = ",
                        name.as_bytes(),
                        b"\n",
                    ]
                    .concat(),
                );
            }
        }
        self.add_git_file("config", includes);
        let given = self
            .policy
            .environment
            .entry("GIT_CONFIG_PARAMETERS".into())
            .or_default();
        given.push(format!(
            "{}'include.path={DIRECTORY}/config'",
            if given.is_empty() { "" } else { " " }
        ));
        Ok(())
    }

    /// The repository that holds `dir`, or the one that `git init` would make in the working directory.
    fn repository_for(&self, dir: &Path) -> Option<Repository> {
        self.repository_holding(dir).or_else(|| {
            let top = self
                .real_workdir()
                .filter(|top| rest_below(dir, top).is_some() && !self.holds_home(top))?;
            Some(Repository {
                git_dir: top.join(".git"),
                common: top.join(".git"),
                top,
            })
        })
    }

    fn masked_work_trees(&self) -> BTreeMap<OsString, Masked> {
        let mut work_trees = BTreeMap::new();
        let mut note = |repository: Repository, mask: Option<(&Path, PathBuf)>| {
            let top = repository.top.clone();
            let masked = work_trees.entry(top.clone().into()).or_insert(Masked {
                repository,
                masks: PathMap::default(),
            });
            if let Some((rest, place)) =
                mask.and_then(|(path, place)| Some((rest_below(path, &top)?, place)))
            {
                masked.masks.insert(Path::new("/").join(rest), place);
            }
        };
        // A session masks later matches too, and cannot tell git of them then.
        if !self.settings.hide_patterns.is_empty()
            && let Some(dir) = self.real_workdir()
            && let Some(repository) = self.repository_for(&dir)
        {
            note(repository, None);
        }
        let view = &self.policy.view;
        for (place, _) in view
            .nodes
            .iter()
            .filter(|(_, node)| matches!(node.kind, Kind::Mask { .. }))
        {
            if let Some((dir, _)) = parent(place).and_then(|dir| view.source_of(dir))
                && let Some(name) = place.file_name()
                && let Some(repository) = self.repository_for(&dir)
            {
                note(repository, Some((&dir.join(name), place.into())));
            }
        }
        work_trees
    }

    fn add_stand_ins(
        &mut self,
        Masked { repository, masks }: &Masked,
        config: &Config,
    ) -> Result<()> {
        if masks.iter().next().is_none() {
            return Ok(());
        }
        let mask_over = |path: &Path| masks.nearest(&Path::new("/").join(path));
        let masked = masks.clone();
        let is_masked = move |path: &Path| masked.nearest(&Path::new("/").join(path)).is_some();
        let tracked = index::read(
            &self.host.files,
            &repository.git_dir,
            config.hash_bytes(),
            is_masked,
        );
        let tracked = tracked.unwrap_or_else(|cause| {
            self.warn(Warning::UnreadableIndex {
                path: repository.git_dir.join("index"),
                cause,
            });
            Vec::new()
        });
        if tracked.len() > MAX_STAND_INS {
            return Err(Error::new(
                ErrorKind::Settings,
                TooManyTracked(repository.top.clone()),
            ));
        }
        let mut filters = OwnFilters {
            files: &self.host.files,
            repository,
            by_directory: HashMap::new(),
        };
        for tracked in tracked {
            let Some((mask, place)) = mask_over(&tracked.path) else {
                continue;
            };
            let rest: PathBuf = tracked
                .path
                .iter()
                .skip(ancestors(mask).count() - 1)
                .collect();
            let is_dir = self
                .policy
                .view
                .nodes
                .get(place)
                .is_some_and(|node| node.kind == Kind::Mask { is_dir: true });
            let kind = self.stand_in_for(
                &repository.top,
                &tracked,
                filters.may_apply_to(&tracked.path),
            );
            // The index may be out of date: a masked file stands only for itself, and a directory only for its entries.
            let fits_mask = |kind: &StandInKind| {
                if rest.as_os_str().is_empty() {
                    !is_dir && matches!(kind, StandInKind::File { .. })
                } else {
                    is_dir
                }
            };
            if let Some(kind) = kind.filter(fits_mask) {
                self.policy
                    .stand_ins
                    .get_or_insert(place.clone(), Vec::new())
                    .push(StandIn { rest, kind });
            }
        }
        Ok(())
    }

    fn stand_in_for(
        &self,
        top: &Path,
        tracked: &Tracked,
        has_own_filter: bool,
    ) -> Option<StandInKind> {
        let Tracked {
            path,
            mode,
            size,
            modified,
        } = tracked;
        // The project's filter wins over ours, so git must fail if it tries to read this file.
        let readable = if has_own_filter { 0 } else { 0o444 };
        let dir = self.host.files.lookup_from(top, path.parent()?);
        match (mode & libc::S_IFMT, self.host.files.entry(&top.join(path))) {
            // What the user has deleted stays deleted.
            (_, Entry::Missing) => None,
            _ if !dir.steps.is_empty() => None,
            (libc::S_IFLNK, Entry::Link(target)) => Some(StandInKind::Link(target)),
            (libc::S_IFLNK, _) => None,
            (libc::S_IFREG, _) => Some(StandInKind::File {
                size: *size,
                modified: *modified,
                mode: readable | (mode & 0o111),
            }),
            _ => Some(StandInKind::Submodule),
        }
    }

    /// Writes the settings for one work tree, and returns the name of their file.
    fn describe_masks(
        &mut self,
        number: usize,
        Masked { repository, masks }: &Masked,
        config: &Config,
        patterns: &[String],
    ) -> String {
        let users_list = |key, name| self.users_list(repository, config.get(key), name);
        let mut lists = Lists {
            ignored: Vec::new(),
            attributes: users_list("core.attributesfile", "attributes"),
        };
        for (is_negated, pattern) in self.patterns_from(&repository.top, patterns) {
            lists.add(is_negated, &pattern);
        }
        // The last line that matches wins, so a negated pattern cannot undo the user's list, nor that list a mask.
        lists
            .ignored
            .extend(users_list("core.excludesfile", "ignore"));
        masks
            .iter()
            .for_each(|(path, _)| lists.add(false, &literal(path)));
        self.add_git_file(&format!("{number}.ignore"), lists.ignored);
        self.add_git_file(&format!("{number}.attributes"), lists.attributes);
        let lists = format!(
            "excludesFile = {DIRECTORY}/{number}.ignore\n\tattributesFile = {DIRECTORY}/{number}.attributes"
        );
        let name = format!("{number}.config");
        self.add_git_file(&name, format!("{SETTINGS}[core]\n\t{lists}\n").into());
        name
    }

    /// `hide_patterns` as they read from `top`, each with whether it is negated.
    fn patterns_from(&self, top: &Path, patterns: &[String]) -> Vec<(bool, Vec<u8>)> {
        let Some(prefix) = self
            .real_workdir()
            .and_then(|dir| rest_below(&dir, top).map(literal))
        else {
            return Vec::new();
        };
        let moved = |pattern: &String| {
            let rest = pattern.strip_prefix('!');
            let body = rest.unwrap_or(pattern).trim_end();
            let depth = if body.trim_end_matches('/').contains('/') {
                ""
            } else {
                "**/"
            };
            let start = if prefix.is_empty() {
                Vec::new()
            } else {
                [b"/", &prefix[..]].concat()
            };
            (
                rest.is_some(),
                [
                    &start[..],
                    b"/",
                    depth.as_bytes(),
                    body.trim_start_matches('/').as_bytes(),
                ]
                .concat(),
            )
        };
        patterns.iter().map(moved).collect()
    }

    /// The user's own list that ours takes the place of, if a command could read it anyway.
    fn users_list(
        &self,
        repository: &Repository,
        configured: Option<&Path>,
        usual_name: &str,
    ) -> Vec<u8> {
        let read = |path: PathBuf| {
            let lookup = self.policy.view.lookup(&self.host.files, &path);
            lookup
                .meta()
                .filter(|meta| meta.kind == FileKind::Regular)?;
            let (host_path, _) = self.policy.view.source_of(&lookup.path)?;
            self.host.files.read(&host_path, 1 << 20).ok()
        };
        let path = configured
            .map(|path| repository.top.join(path))
            .or(user_file(self.host, usual_name));
        [path.and_then(read).unwrap_or_default(), b"\n".into()].concat()
    }

    fn add_git_file(&mut self, name: &str, content: Vec<u8>) {
        self.policy.view.insert(
            Path::new(DIRECTORY).join(name),
            Node::new(Kind::File { content }, Origin::Base),
        );
    }
}
