//! Shows what the allowed entries of HOME lead to: the targets of their symlinks, and the places that variables move them to.

use std::path::{Path, PathBuf};

use crate::host::{Entry, FileKind, Lookup, parent, rest_below};
use crate::policy::builder::PolicyBuilder;
use crate::policy::homes::is_split_directory;
use crate::policy::lists::{ALLOWED_HOME_ENTRIES, LINKED_FILES, TOOL_VARIABLES};
use crate::policy::origin::Origin;
use crate::policy::view::{Kind, Mode, Node};

pub(super) const XDG_DIRECTORIES: [(&str, &str); 2] = [
    ("XDG_CONFIG_HOME", ".config"),
    ("XDG_DATA_HOME", ".local/share"),
];

impl PolicyBuilder<'_> {
    pub(crate) fn show_linked_and_moved_entries(&mut self) {
        let (files, homes) = (&self.host.files, &self.policy.homes);
        let mut wanted: Vec<PathBuf> = Vec::new();
        for (dir, entry) in &homes.program_dirs {
            if files.lookup(dir).path != files.lookup(entry).path {
                wanted.push(dir.clone());
            }
        }
        if !self.symlinked_home_entries().is_empty() {
            // By default only what the user names leads into a directory that is not shown.
            let is_build = self.settings.has_private_caches();
            wanted.extend(
                homes
                    .laid_out
                    .iter()
                    .filter(|_| is_build)
                    .flat_map(|home| ALLOWED_HOME_ENTRIES.iter().map(|entry| home.join(entry))),
            );
            wanted.extend(homes.allowed.iter().cloned());
        }
        for (name, usual) in XDG_DIRECTORIES {
            if let Some(dir) = self.moved_directory(name, usual) {
                let entries = ALLOWED_HOME_ENTRIES
                    .iter()
                    .filter_map(|entry| rest_below(entry.as_ref(), usual.as_ref()));
                wanted.extend(entries.map(|rest| dir.join(rest)));
            }
        }
        wanted.extend(
            TOOL_VARIABLES
                .iter()
                .filter_map(|name| self.inherited_path(name)),
        );
        wanted.extend(LINKED_FILES.iter().filter_map(|file| self.in_home(file)));
        // Each link costs several reads, which only a build can afford.
        if self.settings.has_private_caches() {
            wanted.extend(self.linked_programs());
        }
        for path in wanted {
            self.show_through_links(&path);
        }
    }

    /// The value of one of the caller's variables that a command gets, if it is an absolute path.
    pub(super) fn inherited_path(&self, name: &str) -> Option<PathBuf> {
        let path = self.host.caller.path_var(name)?;
        self.is_inherited(name.as_ref()).then(|| path.into())
    }

    /// Where the variable `name` has moved the directory `usual` of HOME.
    fn moved_directory(&self, name: &str, usual: &str) -> Option<PathBuf> {
        let dir = self.inherited_path(name)?;
        (!self
            .policy
            .homes
            .all
            .iter()
            .any(|home| home.join(usual) == dir))
        .then_some(dir)
    }

    /// Where tools look for the file `usual` of HOME.
    pub(super) fn in_home(&self, usual: &str) -> Option<PathBuf> {
        let moved = XDG_DIRECTORIES
            .into_iter()
            .chain([("CARGO_HOME", ".cargo"), ("GRADLE_USER_HOME", ".gradle")]);
        for (name, dir) in moved {
            if let Some(rest) = rest_below(usual.as_ref(), dir.as_ref())
                && let Some(dir) = self.inherited_path(name)
            {
                return Some(dir.join(rest));
            }
        }
        Some(self.policy.homes.all.first()?.join(usual))
    }

    /// The programs that `~/.local/bin` links to, each with its virtual environment if it has one.
    fn linked_programs(&self) -> Vec<PathBuf> {
        let files = &self.host.files;
        let Some(dir) = self
            .in_home(".local/bin")
            .map(|dir| files.lookup(&dir))
            .filter(Lookup::is_dir)
        else {
            return Vec::new();
        };
        let mut wanted = Vec::new();
        for (name, _) in files
            .list(&dir.path)
            .as_deref()
            .unwrap_or_default()
            .iter()
            .filter(|(_, is_link)| *is_link)
        {
            let program = files.lookup_from(&dir.path, name.as_ref());
            let is_file = program
                .meta()
                .is_some_and(|meta| meta.kind == FileKind::Regular);
            if is_file
                && self.is_left_out(&program.path)
                && files
                    .access(&program.path, nix::unistd::AccessFlags::X_OK)
                    .is_ok()
            {
                let environment = parent(&program.path).and_then(parent);
                wanted.extend(
                    environment
                        .filter(|dir| files.entry(&dir.join("pyvenv.cfg")) != Entry::Missing)
                        .map(Path::to_owned),
                );
                wanted.push(dir.path.join(name));
            }
        }
        wanted
    }

    /// Whether the real `path` is absent inside only because a home's layout does not show it.
    pub(super) fn is_left_out(&self, path: &Path) -> bool {
        self.policy
            .view
            .nodes
            .nearest(path)
            .is_some_and(|(dir, node)| {
                dir != path
                    && node.origin == Origin::Home
                    && matches!(node.kind, Kind::Dir | Kind::Private { writable: false })
            })
    }

    /// Shows `path` read-only where a home's layout leaves it out, unless it is hidden.
    pub(super) fn show_through_links(&mut self, path: &Path) {
        let lookup = self.host.files.lookup(path);
        let (Some(meta), real) = (lookup.meta(), &lookup.path) else {
            return;
        };
        let is_split = |home: &PathBuf| rest_below(real, home).is_some_and(is_split_directory);
        if self.policy.hidden.hides(real)
            || self.holds_home(real)
            || self.policy.homes.all.iter().any(is_split)
        {
            return;
        }
        if self.keep_links(&lookup) && self.is_left_out(real) {
            let node = Node::host(real.clone(), meta, Mode::ReadOnly, Origin::Home);
            self.policy.view.cover_except(real, node, |_, below| {
                matches!(below.origin, Origin::Named(_))
            });
        }
    }

    /// Recreates the symlinks of `lookup` that are left out. False if a command could have chosen where one leads.
    pub(super) fn keep_links(&mut self, lookup: &Lookup) -> bool {
        if lookup
            .steps
            .iter()
            .any(|step| self.policy.view.can_replace(step))
        {
            return false;
        }
        for step in &lookup.steps {
            let kind = match self.host.files.entry(step) {
                Entry::Link(target) => Kind::Link { target },
                _ => Kind::Dir,
            };
            if self.is_left_out(step) && !self.policy.hidden.contains(step) {
                self.policy.view.insert(step, Node::new(kind, Origin::Home));
            }
        }
        true
    }
}
