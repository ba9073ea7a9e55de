//! The layout of a home directory: a read-only tmpfs that shows only some of its entries.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use crate::host::{Entry, Host, Snapshot, joined, rest_below};
use crate::policy::builder::PolicyBuilder;
use crate::policy::homes::{is_dot_entry, is_split_directory};
use crate::policy::lists::{EDITOR_ENTRIES, SPLIT_DIRECTORIES};
use crate::policy::origin::Origin;
use crate::policy::view::{Kind, Mode, Node};
use crate::policy::warning::Warning;
use crate::settings::HomeDeny;

/// Lists `home` and its split directories, and gives the real path of each.
fn list_home(files: &Snapshot, home: &Path) -> Vec<PathBuf> {
    // A directory that cannot be listed has its entries looked up one by one instead.
    let _ = files.list(home);
    let mut listed = vec![home.into()];
    for dir in SPLIT_DIRECTORIES
        .iter()
        .map(|dir| files.lookup_from(home, dir.as_ref()))
        .filter(|dir| dir.is_dir())
    {
        let _ = files.list(&dir.path);
        listed.push(dir.path);
    }
    listed
}

impl PolicyBuilder<'_> {
    pub(crate) fn find_homes(&mut self) {
        let Host {
            caller,
            files,
            aliases,
        } = self.host;
        self.policy.homes.deny = self.settings.home_default_deny;
        let from_env = caller
            .var("HOME")
            .and_then(|home| std::path::absolute(home).ok());
        let is_owned = |home: &PathBuf| {
            files
                .lookup(home)
                .meta()
                .is_some_and(|meta| meta.owner == caller.uid)
        };
        let from_passwd = self
            .host
            .passwd_home()
            .filter(|home| home.is_absolute() && is_owned(home));

        if let Some(home) = &from_env
            && !self.add_home(home)
        {
            self.warn(Warning::NoLayout(home.clone()));
        }
        // A second mount of a home is that home once more. That of a whole root is not.
        let named = from_env
            .iter()
            .chain(&from_passwd)
            .map(|home| files.lookup(home).path);
        let second_mounts = named
            .filter(|home| home != Path::new("/"))
            .flat_map(|home| aliases.of(files, &home));
        for home in from_passwd.iter().cloned().chain(second_mounts) {
            self.add_home(&home);
        }
        self.policy.homes.laid_out.sort();
        self.policy.homes.spellings.dedup();
    }

    /// Returns whether it can have a layout.
    fn add_home(&mut self, spelled: &Path) -> bool {
        let lookup = self.lookup_configured("the home directory", spelled);
        let has_layout = lookup.is_dir() && lookup.path != Path::new("/");
        let homes = &mut self.policy.homes;
        if !homes.all.contains(&lookup.path) {
            homes.all.push(lookup.path.clone());
            homes
                .laid_out
                .extend(has_layout.then(|| lookup.path.clone()));
        }
        if has_layout {
            // Listed now, so that looking for the many absent credential stores costs no system call.
            list_home(&self.host.files, &lookup.path);
            homes.spellings.extend([
                (spelled.into(), lookup.path.clone()),
                (lookup.path.clone(), lookup.path),
            ]);
            homes.links.extend(lookup.steps);
        }
        has_layout
    }

    pub(crate) fn find_allowed_home_entries(&mut self) {
        let homes = &self.policy.homes;
        let path_entries = std::env::split_paths(self.host.caller.var("PATH").unwrap_or_default());
        let (mut allowed, mut program_dirs) = (Vec::new(), Vec::new());
        for dir in path_entries {
            for (home, rest) in homes.holding(&dir) {
                let Some(entry) = homes.entry_holding(rest) else {
                    continue;
                };
                let is_editors =
                    entry != rest && EDITOR_ENTRIES.iter().any(|name| entry.as_os_str() == *name);
                let entry = home.join(entry);
                if is_editors {
                    program_dirs.push((home.join(rest).components().collect(), entry));
                } else {
                    allowed.push(entry);
                }
            }
        }
        let mut warnings = Vec::new();
        for entry in &self.settings.home_allow {
            let named: Vec<_> = if entry.is_absolute() {
                homes.holding(entry).collect()
            } else {
                let rest = entry
                    .strip_prefix("~")
                    .or(entry.strip_prefix("."))
                    .unwrap_or(entry);
                homes
                    .laid_out
                    .iter()
                    .map(|home| (home.as_path(), rest))
                    .collect()
            };
            let home_entry_of = |(home, rest): (&Path, &Path)| {
                Some(
                    home.join(
                        homes
                            .entry_holding(rest)
                            .filter(|home_entry| home_entry == rest)?,
                    ),
                )
            };
            let home_entries: Vec<_> = named.into_iter().filter_map(home_entry_of).collect();
            match home_entries
                .first()
                .map(|home_entry| self.policy.hidden.files.nearest(home_entry))
            {
                None => warnings.push(Warning::NotAHomeEntry(entry.clone())),
                Some(Some((_, hidden))) => warnings.push(Warning::AllowHidden {
                    path: entry.clone(),
                    holds: hidden.holds,
                }),
                Some(None) => allowed.extend(home_entries),
            }
        }
        self.policy.homes.allowed = allowed;
        self.policy.homes.program_dirs = program_dirs;
        warnings.into_iter().for_each(|warning| self.warn(warning));
    }

    /// Lays out each home at or below `dir`, which has just been shown at its own path. True if there was one.
    pub(crate) fn lay_out_homes_in(&mut self, dir: &Path, mode: Mode) -> bool {
        let homes = self
            .policy
            .homes
            .laid_out
            .iter()
            .filter(|home| rest_below(home, dir).is_some());
        // A home in a hidden path stays hidden, unless `dir` was itself revealed there.
        let is_revealed =
            |hidden: &Path| rest_below(dir, hidden).is_some() && dir != Path::new("/");
        let is_shown = |home: &&PathBuf| {
            self.policy
                .hidden
                .files
                .nearest(home)
                .is_none_or(|(hidden, _)| is_revealed(hidden))
        };
        // HOME=/tmp is common in containers, and there the private directory already hides everything.
        let is_private = |home: &Path| {
            self.policy
                .view
                .nodes
                .get(home)
                .is_some_and(|node| matches!(node.origin, Origin::Base | Origin::RuntimeDir))
        };
        let homes: Vec<_> = homes
            .filter(|home| !is_private(home))
            .filter(is_shown)
            .cloned()
            .collect();
        for home in &homes {
            let layout = Node::new(Kind::Private { writable: false }, Origin::Home);
            self.policy
                .view
                .cover_except(home, layout, |_, node| node.origin == Origin::Base);
            self.show_entries(home, Path::new(""), mode);
        }
        !homes.is_empty()
    }

    fn show_entries(&mut self, home: &Path, dir: &Path, mode: Mode) {
        let listing = self.host.files.list(&joined(home, dir));
        for (name, _) in listing.as_deref().unwrap_or_default() {
            let relative = dir.join(name);
            let is_split = is_split_directory(&relative);
            if !is_split && !self.policy.homes.allows(home, &relative) {
                continue;
            }
            let path = home.join(&relative);
            if self.policy.hidden.contains(&path) || self.policy.view.nodes.get(&path).is_some() {
                continue;
            }
            match self.host.files.entry(&path) {
                Entry::Present(meta) if is_split && meta.is_dir() => {
                    self.policy
                        .view
                        .insert(path, Node::new(Kind::Dir, Origin::Home));
                    self.show_entries(home, &relative, mode);
                }
                _ if is_split => {}
                Entry::Present(meta) => {
                    let mode = if is_dot_entry(&relative) {
                        Mode::ReadOnly
                    } else {
                        mode
                    };
                    self.policy
                        .view
                        .insert(path.clone(), Node::host(path, meta, mode, Origin::Home));
                }
                Entry::Link(target) => self
                    .policy
                    .view
                    .insert(path, Node::new(Kind::Link { target }, Origin::Home)),
                Entry::Missing | Entry::Blocked(_) => {}
            }
        }
    }

    /// Recreates the links on the way to a home where a private directory left them out, so that `$HOME` leads there.
    pub(crate) fn keep_links_to_homes(&mut self) {
        for link in &self.policy.homes.links {
            let view = &mut self.policy.view;
            let is_left_out = view.entry(&self.host.files, link) == Entry::Missing
                && view.lies_in_made_directory(link);
            if is_left_out && let Entry::Link(target) = self.host.files.entry(link) {
                view.insert(link, Node::new(Kind::Link { target }, Origin::Home));
            }
        }
    }

    /// The entries of every home, and its split directories, that are symlinks.
    pub(crate) fn symlinked_home_entries(&self) -> Vec<PathBuf> {
        let mut links = Vec::new();
        for home in &self.policy.homes.laid_out {
            for dir in list_home(&self.host.files, home) {
                let is_home_entry = |name: &OsStr| {
                    dir != *home
                        || self.policy.homes.deny == HomeDeny::All
                        || is_dot_entry(name.as_ref())
                };
                let listing = self.host.files.list(&dir);
                let found = listing
                    .as_deref()
                    .unwrap_or_default()
                    .iter()
                    .filter(|(name, is_link)| *is_link && is_home_entry(name));
                links.extend(found.map(|(name, _)| dir.join(name)));
            }
        }
        links
    }
}
