//! The layout of a home directory: a read-only tmpfs that shows only some of its entries.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use super::Draft;
use super::lists::{ALLOWED_UNITS, SPLIT_DIRECTORIES};
use super::refusal::Warning;
use super::view::{Kind, Mode, Node, Rule};
use crate::host::{Entry, rest_below};
use crate::settings::HomeDeny;

#[derive(Debug, Default)]
pub(super) struct Homes {
    /// The real path of each home, whether or not it can have a layout.
    pub(super) all: Vec<PathBuf>,
    /// Those that can, outermost first.
    pub(super) laid_out: Vec<PathBuf>,
    /// Each way in which a home is spelled, with its real path.
    spellings: Vec<(PathBuf, PathBuf)>,
    /// The symlinks on the way to a home.
    links: Vec<PathBuf>,
    /// Units that the settings or PATH allow, as real paths.
    allowed: Vec<PathBuf>,
    deny: HomeDeny,
}

fn is_dot_entry(relative: &Path) -> bool {
    relative.as_os_str().as_bytes().starts_with(b".")
}

fn is_split_directory(relative: &Path) -> bool {
    SPLIT_DIRECTORIES.iter().any(|dir| relative.as_os_str() == *dir)
}

impl Homes {
    /// The entry that has to be allowed for `relative`, a path in a home, to show.
    pub(super) fn unit_holding(&self, relative: &Path) -> Option<PathBuf> {
        let mut unit = PathBuf::new();
        for component in relative.components() {
            let Component::Normal(name) = component else { return None };
            unit.push(name);
            if !is_split_directory(&unit) {
                return (is_dot_entry(&unit) || self.deny == HomeDeny::All).then_some(unit);
            }
        }
        None
    }

    /// Whether the layout shows the entry `relative` of `home`, which is not one of the split directories.
    pub(super) fn allows(&self, home: &Path, relative: &Path) -> bool {
        self.deny == HomeDeny::Off
            || (self.deny == HomeDeny::Dot && !is_dot_entry(relative))
            || ALLOWED_UNITS.iter().any(|unit| relative.as_os_str() == *unit)
            || self
                .allowed
                .iter()
                .any(|unit| rest_below(unit, home).is_some_and(|unit| unit.as_os_str() == relative.as_os_str()))
    }

    /// For each home that `path` is spelled below: that home, and the rest of the path.
    fn holding<'a>(&'a self, path: &'a Path) -> impl Iterator<Item = (&'a Path, &'a Path)> {
        self.spellings
            .iter()
            .filter_map(move |(spelled, real)| Some((real.as_path(), path.strip_prefix(spelled).ok()?)))
    }
}

impl Draft<'_> {
    pub(super) fn find_homes(&mut self) {
        let (caller, files) = (&self.host.caller, &self.host.files);
        self.policy.homes.deny = self.settings.home_default_deny;
        let from_env = caller.var("HOME").filter(|home| !home.is_empty()).map(PathBuf::from);
        let is_owned = |home: &PathBuf| files.trace(home).meta().is_some_and(|meta| meta.owner == caller.uid);
        let from_passwd = caller.passwd_home().filter(|home| home.is_absolute() && is_owned(home));

        let from_env = from_env.and_then(|home| std::path::absolute(home).ok());
        let named = from_env.iter().chain(&from_passwd).map(|home| files.trace(home).path);
        // A second mount of a home is that home once more. That of a whole root is not.
        let aliases = named.filter(|home| home != Path::new("/")).flat_map(|home| self.host.aliases.of(files, &home));
        let others: Vec<_> = from_passwd.iter().cloned().chain(aliases).map(|home| (home, false)).collect();

        for (spelled, warns) in from_env.map(|home| (home, true)).into_iter().chain(others) {
            let trace = self.trace_named("the home directory", &spelled);
            let has_layout = trace.is_dir() && trace.path != Path::new("/");
            if !has_layout && warns {
                self.warn(Warning::NoLayout(spelled.clone()));
            }
            let homes = &mut self.policy.homes;
            if !homes.all.contains(&trace.path) {
                homes.all.push(trace.path.clone());
                homes.laid_out.extend(has_layout.then(|| trace.path.clone()));
            }
            if has_layout {
                // Listed now, so that looking for the many absent credential stores costs no system call.
                self.each_listed_directory(&trace.path, |_| {});
                let homes = &mut self.policy.homes;
                homes.spellings.extend([(spelled, trace.path.clone()), (trace.path.clone(), trace.path)]);
                homes.links.extend(trace.steps);
            }
        }
        self.policy.homes.laid_out.sort();
        self.policy.homes.spellings.dedup();
    }

    /// Lists `home` and its split directories, and visits the real path of each.
    fn each_listed_directory(&self, home: &Path, mut visit: impl FnMut(&Path)) {
        self.host.files.list(home);
        visit(home);
        for dir in SPLIT_DIRECTORIES
            .iter()
            .map(|dir| self.host.files.trace_from(home, dir.as_ref()))
            .filter(|dir| dir.is_dir())
        {
            self.host.files.list(&dir.path);
            visit(&dir.path);
        }
    }

    pub(super) fn find_allowed_units(&mut self) {
        let homes = &self.policy.homes;
        let path_entries = std::env::split_paths(self.host.caller.var("PATH").unwrap_or_default());
        let mut allowed = Vec::new();
        for entry in path_entries {
            allowed.extend(homes.holding(&entry).filter_map(|(home, rest)| Some(home.join(homes.unit_holding(rest)?))));
        }
        let mut warnings = Vec::new();
        for entry in &self.settings.home_allow {
            let named: Vec<_> = if entry.is_absolute() {
                homes.holding(entry).collect()
            } else {
                let rest = entry.strip_prefix("~").or(entry.strip_prefix(".")).unwrap_or(entry);
                homes.laid_out.iter().map(|home| (home.as_path(), rest)).collect()
            };
            let unit_of =
                |(home, rest): (&Path, &Path)| Some(home.join(homes.unit_holding(rest).filter(|unit| unit == rest)?));
            let units: Vec<_> = named.into_iter().filter_map(unit_of).collect();
            match units.first().map(|unit| self.policy.hidden.files.nearest(unit)) {
                None => warnings.push(Warning::NotAUnit(entry.clone())),
                Some(Some((_, hidden))) => {
                    warnings.push(Warning::AllowHidden { path: entry.clone(), holds: hidden.holds })
                }
                Some(None) => allowed.extend(units),
            }
        }
        self.policy.homes.allowed = allowed;
        warnings.into_iter().for_each(|warning| self.warn(warning));
    }

    /// Lays out each home at or below `dir`, which has just been shown at its own path. True if there was one.
    pub(super) fn lay_out_homes_in(&mut self, dir: &Path, mode: Mode) -> bool {
        let homes = self.policy.homes.laid_out.iter().filter(|home| rest_below(home, dir).is_some());
        let is_shown = |home: &&PathBuf| {
            self.policy
                .hidden
                .files
                .nearest(home)
                .is_none_or(|(hidden, _)| rest_below(dir, hidden).is_some() && dir != Path::new("/"))
        };
        // HOME=/tmp is common in containers, and there the private directory already hides everything.
        let is_private = |home: &Path| {
            self.policy.view.nodes.get(home).is_some_and(|node| matches!(node.rule, Rule::Base | Rule::RuntimeDir))
        };
        let homes: Vec<_> = homes.filter(|home| !is_private(home)).filter(is_shown).cloned().collect();
        for home in &homes {
            self.policy.view.cover(home, Node::new(Kind::Private { writable: false }, Rule::Home), |_, node| {
                node.rule == Rule::Base
            });
            self.show_entries(home, Path::new(""), mode);
        }
        !homes.is_empty()
    }

    fn show_entries(&mut self, home: &Path, dir: &Path, mode: Mode) {
        let listing = self.host.files.list(&crate::host::joined(home, dir));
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
                    self.policy.view.insert(path, Node::new(Kind::Dir, Rule::Home));
                    self.show_entries(home, &relative, mode);
                }
                _ if is_split => {}
                Entry::Present(meta) => {
                    let mode = if is_dot_entry(&relative) { Mode::ReadOnly } else { mode };
                    self.policy.view.insert(path.clone(), Node::host(path, meta, mode, Rule::Home));
                }
                Entry::Link(target) => self.policy.view.insert(path, Node::new(Kind::Link { target }, Rule::Home)),
                Entry::Missing | Entry::Blocked(_) => {}
            }
        }
    }

    /// Recreates the links on the way to a home where a private directory left them out, so that `$HOME` leads there.
    pub(super) fn keep_ways_to_homes(&mut self) {
        for link in &self.policy.homes.links {
            let view = &mut self.policy.view;
            let is_left_out = view.entry(&self.host.files, link) == Entry::Missing
                && view.above(link).is_some_and(|(_, node)| node.is_made_directory());
            if let (true, Entry::Link(target)) = (is_left_out, self.host.files.entry(link)) {
                view.insert(link, Node::new(Kind::Link { target }, Rule::Home));
            }
        }
    }

    /// The units of every home, and its split directories, that are symlinks.
    pub(super) fn symlinked_units(&self) -> Vec<PathBuf> {
        let mut links = Vec::new();
        for home in &self.policy.homes.laid_out {
            self.each_listed_directory(home, |dir| {
                let is_unit = |name: &OsStr| {
                    dir != home || self.policy.homes.deny == HomeDeny::All || is_dot_entry(name.as_ref())
                };
                let listing = self.host.files.list(dir);
                let found =
                    listing.as_deref().unwrap_or_default().iter().filter(|(name, is_link)| *is_link && is_unit(name));
                links.extend(found.map(|(name, _)| dir.join(name)));
            });
        }
        links
    }
}
