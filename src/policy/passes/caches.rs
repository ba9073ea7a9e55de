//! Private caches: the places where build tools write besides the project, made writable without reaching the host.

use std::ffi::OsStr;
use std::hash::{BuildHasher, RandomState};
use std::path::{Component, Path, PathBuf};

use crate::policy::cache_dirs::{
    CACHES, Cache, IN_EVERY_HOME, NAMED, PNPM_STORE, SERVER_REGISTRIES, VAR_TMP, names_cache,
};
use crate::policy::origin::{Origin, Setting};

use crate::host::{End, Entry, ForeignFiles, Meta, PathMap, ancestors, rest_below};
use crate::policy::builder::PolicyBuilder;
use crate::policy::hidden::Class;
use crate::policy::lists;
use crate::policy::view::{Kind, Mode, Node};
use crate::policy::warning::Warning;
use crate::settings::Preset;

impl<'a> PolicyBuilder<'a> {
    fn variable(&self, name: &str) -> Option<&'a OsStr> {
        let given = self.settings.env.iter().rev().find(|(key, _)| key == name);
        given
            .map(|(_, value)| value.as_os_str())
            .or(self.host.caller.var(name))
    }

    /// A cache that a variable has moved takes its credential files along.
    pub(crate) fn hide_credentials_in_moved_caches(&mut self) {
        for cache in CACHES {
            let in_cache =
                |path: &&'static str| rest_below(Path::new(*path), cache.in_home.as_ref());
            for place in cache
                .moved_places(|name| self.variable(name))
                .collect::<Vec<_>>()
            {
                for group in lists::CREDENTIAL_STORES.iter().chain(lists::FURTHER_STORES) {
                    for rest in group.paths.iter().filter_map(in_cache) {
                        self.hide("/".as_ref(), &place.join(rest), Class::Sealed, group.holds);
                    }
                }
            }
        }
    }

    pub(crate) fn show_private_caches(&mut self) {
        self.show_private_var_tmp();
        let homes = &self.policy.homes.laid_out;
        let homes = if self.has_host_root() {
            homes.clone()
        } else {
            vec![self.private_home()]
        };
        let (first_home, uses_pnpm) = (self.private_home(), self.uses_pnpm());
        for cache in CACHES {
            for home in homes
                .iter()
                .filter(|home| **home == first_home || IN_EVERY_HOME.contains(&cache.in_home))
            {
                let is_used = || {
                    self.host
                        .files
                        .lookup_from(home, cache.in_home.as_ref())
                        .is_dir()
                };
                if cache.is_usual || (uses_pnpm && cache.in_home == PNPM_STORE) || is_used() {
                    self.show_cache(&home.join(cache.in_home), cache);
                }
            }
            for place in cache
                .moved_places(|name| self.variable(name))
                .collect::<Vec<_>>()
            {
                self.show_cache(&place, cache);
            }
        }
        self.show_named_caches();
        for usual in SERVER_REGISTRIES {
            let Some(dir) = self.in_home(usual) else {
                continue;
            };
            let (view, files) = (&self.policy.view, &self.host.files);
            let place = view.lookup(files, &dir);
            if place.is_dir()
                && view
                    .source_of(&place.path)
                    .is_some_and(|(_, node)| !node.changes_host())
            {
                self.show_empty_cache(&place.path);
            }
        }
    }

    /// The caches of tools that `CACHES` does not know. A directory of someone else's is more likely shared data.
    fn show_named_caches(&mut self) {
        let variables = self
            .host
            .caller
            .env
            .keys()
            .chain(self.settings.env.iter().map(|(name, _)| name));
        let values = variables
            .filter(|name| names_cache(name))
            .filter_map(|name| self.variable(name.to_str()?));
        let mut places: Vec<_> = values
            .map(PathBuf::from)
            .filter(|place| place.is_absolute())
            .collect();
        places.append(&mut self.named_caches);
        places.sort();
        for place in places {
            let lookup = self.host.files.lookup(&place);
            let is_in_home = || {
                self.policy
                    .homes
                    .all
                    .iter()
                    .any(|home| rest_below(&lookup.path, home).is_some())
            };
            if lookup
                .meta()
                .map_or_else(is_in_home, |meta| meta.owner == self.host.caller.uid)
            {
                self.show_cache(&place, &NAMED);
            }
        }
    }

    fn show_cache(&mut self, spelled: &Path, cache: &Cache) {
        let Some(place) = self.place_for_cache(spelled) else {
            return;
        };
        let view = &self.policy.view;
        let source = match view.nodes.get(&place) {
            Some(Node {
                kind: Kind::Private { .. },
                origin: Origin::Rebuilt,
            }) if self.has_host_root() => Some(place.clone()),
            _ => view.source_of(&place).map(|(source, _)| source),
        };
        let lower =
            source.and_then(|source| Some((self.host.files.lookup(&source).meta()?, source)));
        let Some((meta, source)) = lower else {
            return self.show_empty_cache(&place);
        };
        if !self.can_find_secrets_in(&source) {
            self.warn(Warning::CacheUnsearchable(place.clone()));
            return self.show_empty_cache(&place);
        }
        let mut kept: Vec<PathBuf> = cache.keeps.iter().map(PathBuf::from).collect();
        let protected = self
            .settings
            .protect
            .iter()
            .map(|path| self.host.files.lookup(path).path);
        kept.extend(protected.filter_map(|path| rest_below(&path, &source).map(PathBuf::from)));

        match self
            .host
            .files
            .foreign_files(&source, &kept, &self.host.caller)
        {
            ForeignFiles::InSubdirectories(names) => {
                self.show_overlay(&place, source.clone(), meta);
                let is_hidden = |name: &PathBuf| self.policy.hidden.contains(&source.join(name));
                let is_free = |name: &PathBuf| {
                    !is_hidden(name) && self.policy.view.nodes.get(&place.join(name)).is_none()
                };
                let names: Vec<_> = names.into_iter().filter(is_free).collect();
                for name in names {
                    self.warn(Warning::CacheHasForeignFiles(place.join(&name)));
                    self.show_empty_cache(&place.join(name));
                }
            }
            ForeignFiles::AtTop => {
                self.warn(Warning::CacheHasForeignFiles(place.clone()));
                self.show_empty_cache(&place);
            }
            ForeignFiles::Unreadable(cause) => {
                self.warn(Warning::CacheUnreadable {
                    path: place.clone(),
                    cause,
                });
                self.show_empty_cache(&place);
            }
        }
        kept.iter()
            .for_each(|rest| self.keep_read_only(&place.join(rest), source.join(rest)));
    }

    /// Where `spelled` leads inside, if that is a place for a cache: not yet writable, and not hidden or protected.
    fn place_for_cache(&mut self, spelled: &Path) -> Option<PathBuf> {
        let (view, files) = (&self.policy.view, &self.host.files);
        let lookup = view.lookup(files, spelled);
        let (_, node) = view.nodes.nearest(&lookup.path)?;
        let is_settled = match (&node.kind, node.origin) {
            (
                _,
                Origin::Cache
                | Origin::Named(Setting::Workdir)
                | Origin::Hidden(_)
                | Origin::Base
                | Origin::RuntimeDir,
            ) => true,
            (_, origin) => node.changes_host() && origin != Origin::Home,
        };
        let host_path = view.host_path(&lookup.path);
        let is_closed = self.policy.hidden.covering(&host_path).next().is_some()
            || self
                .settings
                .protect
                .iter()
                .any(|path| rest_below(&host_path, &files.lookup(path).path).is_some());
        let holds_home = self.policy.homes.all.contains(&host_path)
            || (spelled != Path::new(VAR_TMP) && self.holds_home(&host_path));
        let could_be_planted = lookup
            .steps
            .iter()
            .filter_map(|step| view.source_of(step))
            .any(|(step, _)| view.can_replace(&step));
        let is_file = lookup.meta().is_some_and(|meta| !meta.is_dir());
        if is_settled || is_closed || holds_home || is_file {
            return None;
        } else if could_be_planted {
            self.warn(Warning::CacheBehindWritableLink(spelled.into()));
            return None;
        }
        self.make_mount_point(Setting::Caches, spelled).ok()
    }

    /// In an overlay a command may open a directory that kept the policy from seeing a credential file.
    fn can_find_secrets_in(&self, dir: &Path) -> bool {
        !self
            .policy
            .hidden
            .files
            .below(dir)
            .any(|(_, hidden)| matches!(hidden.end, Some(End::Blocked { .. })))
    }

    /// It starts empty, like `/tmp`. But an entry that holds a home or a bind, or that a variable names, is not temporary.
    fn show_private_var_tmp(&mut self) {
        let Some(place) = self.place_for_cache(VAR_TMP.as_ref()) else {
            return;
        };
        let view = &self.policy.view;
        let mounts = view
            .nodes
            .below(&place)
            .filter(|(_, node)| !matches!(node.origin, Origin::Hidden(_)));
        let variables = self
            .host
            .caller
            .env
            .iter()
            .chain(self.settings.env.iter().map(|(name, value)| (name, value)));
        let values =
            variables.filter(|(name, _)| !["TMPDIR", "OLDPWD"].iter().any(|other| name == other));
        let named = values
            .flat_map(|(_, value)| std::env::split_paths(value))
            .chain(mounts.map(|(path, _)| path.into()));
        let mut kept = PathMap::default();
        for path in named {
            if let Some(Component::Normal(name)) = path
                .strip_prefix(&place)
                .ok()
                .and_then(|rest| rest.components().next())
                && let Some((source, _)) = view.source_of(&place.join(name))
            {
                kept.insert(place.join(name), source);
            }
        }
        self.show_empty_cache(&place);
        for (entry, source) in kept.iter() {
            match self.host.files.entry(source) {
                Entry::Link(target) => self
                    .policy
                    .view
                    .insert(entry, Node::new(Kind::Link { target }, Origin::Root)),
                _ => self.keep_read_only(entry, source.clone()),
            }
        }
    }

    fn show_overlay(&mut self, place: &Path, source: PathBuf, meta: Meta) {
        let node = Node::host(source, meta, Mode::Cache, Origin::Cache);
        if self.policy.view.source_of(place).is_some() {
            self.policy.view.insert(place, node);
        } else {
            self.policy
                .view
                .cover_except(place, node, |_, below| below.origin != Origin::Rebuilt);
        }
    }

    fn show_empty_cache(&mut self, place: &Path) {
        let node = Node::new(Kind::Private { writable: true }, Origin::Cache);
        self.policy.view.cover_except(place, node, |_, below| {
            !matches!(below.kind, Kind::Mask { .. })
        });
    }

    fn keep_read_only(&mut self, place: &Path, source: PathBuf) {
        let view = &mut self.policy.view;
        let is_in_cache = view
            .nodes
            .nearest(place)
            .is_some_and(|(dest, node)| node.origin == Origin::Cache && dest != place);
        if let Entry::Present(meta) = self.host.files.entry(&source)
            && is_in_cache
            && self.policy.hidden.covering(&source).next().is_none()
        {
            view.cover_except(
                place,
                Node::host(source, meta, Mode::ReadOnly, Origin::Root),
                |_, _| true,
            );
        }
    }

    fn uses_pnpm(&self) -> bool {
        let Some(workdir) = self.real_workdir() else {
            return false;
        };
        ancestors(&workdir)
            .any(|dir| self.host.files.entry(&dir.join("pnpm-lock.yaml")) != Entry::Missing)
    }

    /// On the host's network, sccache's server outside would compile for the command, or the one inside for the user.
    fn keep_sccache_inside(&mut self) {
        if self.policy.protection.own_network {
            return;
        }
        // Before version 0.9 it has only a port. These lie below the ephemeral ones.
        let port = 10_000 + RandomState::new().hash_one(0) % 20_000;
        self.policy.environment.extend([
            ("SCCACHE_SERVER_UDS".into(), "/tmp/.sccache.sock".into()),
            ("SCCACHE_SERVER_PORT".into(), port.to_string().into()),
        ]);
    }

    /// Sets the variables that tools need in order to work inside. The caller's own choices stay.
    pub(crate) fn set_tool_defaults(&mut self) {
        if self.settings.clear_env {
            return;
        }
        let mut defaults: Vec<(&str, PathBuf)> = Vec::new();
        if self.policy.protection.has_mounts {
            // fakeroot would try the real call first, and no other owner exists inside.
            defaults.push(("FAKEROOTDONTTRYCHOWN", "1".into()));
        }
        if self.settings.has_draft() {
            // A draft is a file system of its own, above which git would not look for the repository.
            defaults.push(("GIT_DISCOVERY_ACROSS_FILESYSTEM", "1".into()));
        }
        if self.settings.has_private_caches() {
            self.keep_sccache_inside();
            if self
                .real_workdir()
                .is_some_and(|dir| self.host.files.has_acl(&dir))
            {
                self.warn(Warning::WorkdirHasAcl);
            }
            // A hard link cannot lead from a cache into the project. uv would warn of that, and pnpm would move its
            // store into the project, which then no longer works outside.
            defaults.push(("UV_LINK_MODE", "copy".into()));
            if self.uses_pnpm() {
                let moved = self
                    .variable("PNPM_HOME")
                    .map(|dir| Path::new(dir).join("store"));
                let moved = moved.or(self
                    .variable("XDG_DATA_HOME")
                    .map(|dir| Path::new(dir).join("pnpm/store")));
                let store = moved.unwrap_or(self.private_home().join(PNPM_STORE));
                defaults.extend([
                    ("npm_config_store_dir", store.clone()),
                    ("pnpm_config_store_dir", store),
                ]);
            }
        }
        if self.settings.preset == Preset::Build && self.host.caller.uid == 0 {
            // For root, tar restores each file's owner, and no other owner exists inside.
            defaults.push(("TAR_OPTIONS", "--no-same-owner".into()));
        }
        for (name, value) in defaults {
            self.policy
                .environment
                .entry(name.into())
                .or_insert(value.into());
        }
    }
}
