//! The root file system, and what every sandbox provides on top of it.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::error::Result;
use crate::host::{Entry, FileKind, rest_below};
use crate::policy::builder::{PolicyBuilder, directory_at};
use crate::policy::lists::{MINIMAL_ETC_PREFIXES, MINIMAL_ROOT};
use crate::policy::origin::{Origin, Setting};
use crate::policy::refusal::Refusal;
use crate::policy::view::{Kind, Mode, Node};
use crate::settings::Root;

const SSH_DROP_INS: &str = "/etc/ssh/ssh_config.d";
/// HOME under a root that is not the host's, for a caller who has none.
const STAND_IN_HOME: &str = "/home/sandbox";

impl PolicyBuilder<'_> {
    pub(crate) fn show_base(&mut self) -> Result<()> {
        let root = Path::new("/");
        match &self.settings.root {
            Root::Host => self.show_as_root(root)?,
            Root::Directory(dir) => self.show_as_root(dir)?,
            Root::Minimal => self.show_minimal_root(),
        }
        self.provide("/proc".as_ref(), Kind::Proc)?;
        self.show_devices()?;
        self.provide("/tmp".as_ref(), Kind::Private { writable: true })?;
        self.provide("/run/user".as_ref(), Kind::Private { writable: false })?;
        let runtime_dir = self.make_mount_point(Setting::Root, &self.runtime_dir())?;
        self.policy.view.insert(
            runtime_dir,
            Node::new(Kind::Private { writable: true }, Origin::RuntimeDir),
        );
        if self.has_host_root() {
            self.lay_out_homes_in(root, Mode::ReadOnly);
            self.keep_links_to_homes();
        } else {
            let home = self.make_mount_point(Setting::Root, &self.private_home())?;
            self.policy.view.cover(
                &home,
                Node::new(Kind::Private { writable: true }, Origin::Home),
            );
            self.keep_links_to_homes();
            self.share_name_servers()?;
        }
        Ok(())
    }

    pub(crate) fn has_host_root(&self) -> bool {
        match &self.settings.root {
            Root::Host => true,
            Root::Minimal => false,
            Root::Directory(dir) => self.host.files.lookup(dir).path == Path::new("/"),
        }
    }

    pub(crate) fn runtime_dir(&self) -> PathBuf {
        format!("/run/user/{}", self.host.caller.uid).into()
    }

    pub(crate) fn private_home(&self) -> PathBuf {
        let usable = |home: &&PathBuf| self.policy.homes.laid_out.contains(home);
        self.policy
            .homes
            .all
            .iter()
            .find(usable)
            .cloned()
            .unwrap_or(STAND_IN_HOME.into())
    }

    /// Mounts something of the sandbox's own at `path`, whether or not the root has such a directory.
    pub(crate) fn provide(&mut self, path: &Path, kind: Kind) -> Result<()> {
        let dest = self.make_mount_point(Setting::Root, path)?;
        self.policy.view.cover(&dest, Node::new(kind, Origin::Base));
        Ok(())
    }

    fn show_as_root(&mut self, dir: &Path) -> Result<()> {
        let lookup = self.lookup_configured("the `root`", dir);
        let meta = directory_at(&lookup).map_err(|cause| Refusal::NoRoot {
            path: dir.into(),
            cause,
        })?;
        if lookup.path != Path::new("/") {
            if let Some((hidden, found)) = self.policy.hidden.files.nearest(&lookup.path) {
                return Err(found.refusal(hidden, Setting::Root, dir));
            } else if self.holds_home(&lookup.path) {
                return Err(Refusal::HoldsHome {
                    key: Setting::Root,
                    path: dir.into(),
                }
                .into());
            }
            self.sources.insert(lookup.path.clone(), ());
        }
        self.policy.view.cover(
            "/".as_ref(),
            Node::host(lookup.path, meta, Mode::ReadOnly, Origin::Root),
        );
        Ok(())
    }

    fn show_minimal_root(&mut self) {
        self.policy.view.insert(
            "/",
            Node::new(Kind::Private { writable: false }, Origin::Root),
        );
        MINIMAL_ROOT
            .iter()
            .for_each(|path| self.show_system_path(path.as_ref()));
        for (name, _) in self
            .host
            .files
            .list("/etc".as_ref())
            .as_deref()
            .unwrap_or_default()
        {
            if MINIMAL_ETC_PREFIXES
                .iter()
                .any(|prefix| name.as_bytes().starts_with(prefix.as_bytes()))
            {
                self.show_system_path(&Path::new("/etc").join(name));
            }
        }
    }

    /// Shows `path` in a minimal root. A link stays one if it leads to what is already shown.
    fn show_system_path(&mut self, path: &Path) {
        let lookup = self.lookup_configured("the system path", path);
        let view = &mut self.policy.view;
        let is_free = view.lies_in_made_directory(path) && view.nodes.get(path).is_none();
        let Some(meta) = lookup.meta() else { return };
        if !is_free || self.policy.hidden.hides(&lookup.path) {
            return;
        }
        if lookup.path != path && view.source_of(&lookup.path).is_some() {
            view.insert(
                path,
                Node::new(
                    Kind::Link {
                        target: lookup.path,
                    },
                    Origin::Root,
                ),
            );
        } else {
            view.cover(
                path,
                Node::host(lookup.path, meta, Mode::ReadOnly, Origin::Root),
            );
        }
    }

    /// An image's own idea of the name servers is that of the machine on which it was built.
    fn share_name_servers(&mut self) -> Result<()> {
        if self.settings.root == Root::Minimal || self.policy.protection.own_network {
            return Ok(());
        }
        for path in ["/etc/resolv.conf", "/etc/hosts"].map(Path::new) {
            let lookup = self.host.files.lookup(path);
            let is_hidden = self.policy.hidden.hides(&lookup.path);
            if let Some(meta) = lookup
                .meta()
                .filter(|meta| meta.kind == FileKind::Regular && !is_hidden)
            {
                let dest = self.make_mount_point(Setting::Root, path)?;
                if rest_below(&dest, "/proc".as_ref()).is_none() {
                    self.policy.view.cover(
                        &dest,
                        Node::host(lookup.path, meta, Mode::ReadOnly, Origin::Root),
                    );
                }
            }
        }
        Ok(())
    }

    /// ssh refuses included files that belong to neither root nor the user, and inside root's seem to be nobody's.
    pub(super) fn copy_ssh_drop_ins(&mut self) {
        let files = &self.host.files;
        let is_offline =
            self.policy.protection.own_network && self.settings.network == Default::default();
        if self.host.caller.uid == 0 || is_offline || !self.has_host_root() {
            return;
        }
        let dir = files.lookup(SSH_DROP_INS.as_ref());
        let hidden = &self.policy.hidden;
        let Ok(names) = files.list(&dir.path) else {
            return;
        };
        if names.is_empty()
            || hidden.hides(&dir.path)
            || self.policy.view.entry(files, &dir.path) == Entry::Missing
        {
            return;
        }
        let mut copies = Vec::new();
        for (name, _) in names.iter() {
            let file = files.lookup_from(&dir.path, name.as_ref());
            if file
                .meta()
                .is_some_and(|meta| meta.kind == FileKind::Regular)
                && !hidden.hides(&file.path)
                && let Ok(content) = files.read(&file.path, u64::MAX)
            {
                copies.push((
                    dir.path.join(name),
                    Node::new(Kind::File { content }, Origin::Root),
                ));
            }
        }
        self.policy.view.insert(
            dir.path,
            Node::new(Kind::Private { writable: false }, Origin::Root),
        );
        copies
            .into_iter()
            .for_each(|(path, node)| self.policy.view.insert(path, node));
    }
}
