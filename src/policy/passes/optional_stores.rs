//! The credential stores that give way to the settings: those that a variable has moved, and `OPTIONAL_STORES`.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::host::{End, FileKind, ancestors, joined, parent, rest_below};
use crate::policy::builder::PolicyBuilder;
use crate::policy::hidden::{Class, Hidden};
use crate::policy::lists::{self, Group};
use crate::policy::warning::Warning;
use crate::settings::{Profile, Root};

/// The Hermes plugin knows these stores by this text.
const MOVED: &str = "a credential store that a variable has moved";

/// The real paths that the settings name.
#[derive(Default)]
struct Named {
    /// Given for what they hold.
    shown: Vec<PathBuf>,
    writable: Vec<PathBuf>,
    workdir: Option<PathBuf>,
}

impl PolicyBuilder<'_> {
    pub(crate) fn hide_optional_stores(&mut self) {
        let mut stores = Vec::new();
        for home in &self.policy.homes.all {
            self.add_stores(home, "".as_ref(), lists::OPTIONAL_STORES, &mut stores);
        }
        self.add_stores(
            "/".as_ref(),
            "/".as_ref(),
            lists::OPTIONAL_SYSTEM_STORES,
            &mut stores,
        );
        let listed = stores.len();
        self.add_moved_stores(&mut stores);
        stores[listed..]
            .iter_mut()
            .for_each(|(_, holds)| *holds = MOVED);
        if !stores.is_empty() {
            let named = self.named_paths();
            stores
                .iter()
                .for_each(|(path, holds)| self.hide_optional(path, holds, &named));
        }
    }

    /// Adds those of `groups` that lie below `usual` and exist below `dir`, which stands for it.
    fn add_stores(
        &self,
        dir: &Path,
        usual: &Path,
        groups: &[Group],
        stores: &mut Vec<(PathBuf, &'static str)>,
    ) {
        let files = &self.host.files;
        for group in groups {
            for rest in group
                .paths
                .iter()
                .filter_map(|path| Path::new(path).strip_prefix(usual).ok())
            {
                let path = joined(dir, rest);
                match path
                    .file_name()
                    .and_then(|name| name.as_bytes().strip_suffix(b"*"))
                {
                    None if files.lookup_from(dir, rest).meta().is_some() => {
                        stores.push((path, group.holds))
                    }
                    None => {}
                    Some(start) => {
                        let above = files.lookup(parent(&path).unwrap_or(dir));
                        if above.is_dir()
                            && let Ok(names) = files.list(&above.path)
                        {
                            let matching = names
                                .iter()
                                .filter(|(name, _)| name.as_bytes().starts_with(start));
                            stores.extend(
                                matching.map(|(name, _)| (above.path.join(name), group.holds)),
                            );
                        }
                    }
                }
            }
        }
    }

    fn add_moved_stores(&self, stores: &mut Vec<(PathBuf, &'static str)>) {
        let (caller, files, settings) = (&self.host.caller, &self.host.files, self.settings);
        for (name, usual) in lists::DIRECTORY_VARIABLES {
            let Some(dir) = caller
                .var(name)
                .and_then(|dir| std::path::absolute(dir).ok())
            else {
                continue;
            };
            let is_usual = |home: &PathBuf| joined(home, usual.as_ref()) == dir;
            if self.policy.homes.all.iter().any(is_usual) {
                continue;
            }
            let dir = files.lookup(&dir).path;
            for groups in [
                lists::CREDENTIAL_STORES,
                lists::FURTHER_STORES,
                lists::OPTIONAL_STORES,
            ] {
                self.add_stores(&dir, usual.as_ref(), groups, stores);
            }
        }
        for name in lists::STORE_VARIABLES {
            let Some(value) = caller.var(name) else {
                continue;
            };
            let is_given = settings.env_passthrough.iter().any(|kept| kept == name)
                || settings
                    .env
                    .iter()
                    .any(|(set, to)| set == name && to == value);
            if !is_given {
                let paths =
                    std::env::split_paths(value).filter_map(|path| std::path::absolute(path).ok());
                for path in paths {
                    // Hugging Face keeps its other tokens beside the current one.
                    stores.extend(
                        (*name == "HF_TOKEN_PATH")
                            .then(|| (path.with_file_name("stored_tokens"), MOVED)),
                    );
                    stores.push((path, MOVED));
                }
            }
        }
    }

    fn named_paths(&self) -> Named {
        let settings = self.settings;
        let real = |path: &PathBuf| self.host.files.lookup(path).path;
        let binds = || settings.binds.iter().chain(&settings.reveal);
        let image = match &settings.root {
            Root::Directory(dir) => Some(dir),
            Root::Host | Root::Minimal => None,
        };
        let in_homes = settings.home_allow.iter().flat_map(|entry| {
            let entry = entry.strip_prefix("~").unwrap_or(entry);
            self.policy
                .homes
                .all
                .iter()
                .map(move |home| real(&home.join(entry)))
        });
        let given = binds()
            .flat_map(|bind| [Some(&bind.src), bind.dest.as_ref()])
            .flatten();
        let given = given
            .chain(&settings.scratch)
            .chain(&settings.devices)
            .chain(&settings.protect)
            .chain(image);
        let workdir = settings
            .workdir
            .as_ref()
            .filter(|_| settings.profile != Profile::Restricted);
        let writable = binds().filter(|bind| bind.writable).map(|bind| &bind.src);
        Named {
            shown: given.map(real).chain(in_homes).collect(),
            writable: writable
                .chain(&settings.scratch)
                .chain(workdir)
                .map(real)
                .collect(),
            workdir: self.real_workdir(),
        }
    }

    fn hide_optional(&mut self, path: &Path, holds: &'static str, named: &Named) {
        let lookup = self.host.files.lookup(path);
        let (Some(meta), real) = (lookup.meta(), &lookup.path) else {
            return;
        };
        let lies_in_it = |other: &PathBuf| rest_below(other, real).is_some();
        let is_writable = |path: &PathBuf| {
            named
                .writable
                .iter()
                .any(|root| rest_below(path, root).is_some())
        };
        let is_provided = ["/dev", "/proc"].iter().any(|dir| real.starts_with(dir))
            && !real.starts_with("/dev/shm");
        if meta.kind == FileKind::Device
            || is_provided
            || self.policy.hidden.hides(real)
            || named.shown.iter().any(lies_in_it)
        {
            return;
        }
        let protection = &self.policy.protection;
        let mut places = self.host.aliases.of(&self.host.files, real);
        places.retain(|other| {
            !self.holds_home(other)
                && !named
                    .shown
                    .iter()
                    .chain(&named.workdir)
                    .any(|path| rest_below(path, other).is_some())
        });
        places.push(real.clone());
        let is_in_writable_root = places.iter().any(is_writable);
        let why_not = if self.holds_home(real)
            || named.workdir.iter().any(lies_in_it)
            || (meta.is_dir() && ancestors(real).count() < 3)
        {
            "it holds HOME, the working directory or a part of the system"
        } else if is_in_writable_root && !protection.has_mounts {
            "it lies in a writable root, where only namespaces can hide it"
        } else if is_in_writable_root && protection.nested_userns {
            "it lies in a writable root, where `nested_userns` would let a command uncover it"
        } else {
            if let Some(link) = lookup.steps.iter().find(|step| is_writable(step)) {
                self.warn(Warning::StoreBehindWritableLink {
                    path: path.into(),
                    link: link.clone(),
                });
            }
            for place in places {
                let hidden = Hidden {
                    class: Class::Optional,
                    holds,
                    end: Some(End::Present(meta)),
                };
                self.policy.hidden.files.get_or_insert(place, hidden);
            }
            return;
        };
        self.warn(Warning::StoreNotHidden {
            path: path.into(),
            holds,
            why_not,
        });
    }
}
