//! Finds the real place of every path that must not be seen.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use nix::errno::Errno;

use crate::error::{Error, Result};
use crate::host::{End, Entry, FileKind, Lookup, kernel, own_files, rest_below};
use crate::policy::builder::PolicyBuilder;
use crate::policy::hidden::{Class, Hidden, NAMED};
use crate::policy::lists::{self, Group};
use crate::policy::refusal::Refusal;
use crate::policy::warning::Warning;

const ROOT: &str = "/";
const OWN_CONFIG: &str = "bellglass's configuration";
const OWN_STATE: &str = "bellglass's own state";
const HERMES: &str = "the Hermes agent's keys and history";

/// Whether `path` is one of the sandbox's own file systems, or belongs to a process that does not exist inside.
fn is_provided(path: &Path) -> bool {
    let is_of_process = |rest: &Path| {
        rest.as_os_str()
            .as_bytes()
            .first()
            .is_none_or(u8::is_ascii_digit)
    };
    path == Path::new("/dev")
        || path.starts_with("/dev/pts")
        || rest_below(path, "/proc".as_ref()).is_some_and(is_of_process)
}

impl PolicyBuilder<'_> {
    /// The stricter classes come first, since a path keeps the first class that it gets.
    pub(crate) fn find_hidden_paths(&mut self) -> Result<()> {
        let (root, caller) = (Path::new(ROOT), &self.host.caller);
        let homes = self.policy.homes.all.clone();
        for home in &homes {
            self.hide_groups(home, lists::CREDENTIAL_STORES, Class::Guarded);
            self.hide(
                home,
                own_files::CONFIG_IN_HOME.as_ref(),
                Class::Guarded,
                OWN_CONFIG,
            );
        }
        if let Some(dir) = own_files::config_dir(caller) {
            self.hide(root, &dir, Class::Guarded, OWN_CONFIG);
            self.hide(
                root,
                &dir.join(own_files::CONFIG_NAME),
                Class::Guarded,
                OWN_CONFIG,
            );
            self.hide_presets(&dir.join(own_files::PRESETS_NAME));
        }
        for file in &self.settings.config_files {
            self.hide(root, file, Class::Guarded, OWN_CONFIG);
        }
        for dir in own_files::state_dirs(caller)
            .into_iter()
            .chain(own_files::runtime_dirs(caller))
        {
            self.hide_own_state(&dir);
        }
        for home in &homes {
            self.hide_groups(home, lists::FURTHER_STORES, Class::Sealed);
            self.hide_own_state(&home.join(own_files::STATE_IN_HOME));
        }
        self.hide_root_secrets();
        self.hide_windows_profiles();
        self.hide_agent_homes(&homes);
        self.hide_named_paths()?;
        self.hide_sockets()?;
        self.hide_aliases();
        Ok(())
    }

    /// A preset can name a command that runs on the host, and may be a symlink into a repository of dotfiles.
    fn hide_presets(&mut self, dir: &Path) {
        let lookup = self.host.files.lookup(dir);
        if lookup.meta().is_none() && lookup.steps.is_empty() {
            return;
        }
        self.hide(ROOT.as_ref(), dir, Class::Guarded, OWN_CONFIG);
        for (name, _) in self
            .host
            .files
            .list(&lookup.path)
            .iter()
            .flat_map(|names| names.iter())
        {
            self.hide(&lookup.path, name.as_ref(), Class::Guarded, OWN_CONFIG);
        }
    }

    /// Hides the host's second mounts of what is hidden, and each closed directory behind which something may be.
    fn hide_aliases(&mut self) {
        let (files, aliases) = (&self.host.files, &self.host.aliases);
        let mut more = Vec::new();
        for (path, hidden) in self.policy.hidden.iter() {
            let others = match &hidden.end {
                Some(End::Present(meta)) if meta.kind != FileKind::Device => {
                    [aliases.of(files, path), aliases.of_parts(files, path)].concat()
                }
                // Its owner can open it again: by chmod in a writable root, or anywhere from a nested namespace.
                Some(End::Blocked {
                    first,
                    cause: Errno::EACCES,
                }) => {
                    let is_own = |dir: &&Path| {
                        files
                            .lookup(dir)
                            .meta()
                            .is_some_and(|meta| meta.owner == self.host.caller.uid)
                    };
                    first
                        .parent()
                        .filter(is_own)
                        .map(Path::to_owned)
                        .into_iter()
                        .collect()
                }
                _ => continue,
            };
            let others = others.into_iter().filter(|other| !self.holds_home(other));
            more.extend(others.map(|other| (other, hidden.class, hidden.holds)));
        }
        more.into_iter()
            .for_each(|(path, class, holds)| self.hide(ROOT.as_ref(), &path, class, holds));
    }

    /// bellglass uses such a place only if it is the caller's own directory. Following a link that somebody planted
    /// there would let them hide `/usr`.
    fn hide_own_state(&mut self, dir: &Path) {
        let Some(place) = self.real_place_of_name(ROOT.as_ref(), dir) else {
            return;
        };
        match self.host.files.entry(&place) {
            Entry::Link(_) => {}
            Entry::Present(meta)
                if meta.owner != self.host.caller.uid && own_files::is_in_shared_directory(dir) => {
            }
            _ => self.hide(ROOT.as_ref(), dir, Class::OwnState, OWN_STATE),
        }
    }

    fn hide_groups(&mut self, dir: &Path, groups: &[Group], class: Class) {
        for group in groups {
            group
                .paths
                .iter()
                .for_each(|path| self.hide(dir, path.as_ref(), class, group.holds));
        }
    }

    /// Hides `path`, followed from the real directory `dir`.
    pub(crate) fn hide(&mut self, dir: &Path, path: &Path, class: Class, holds: &'static str) {
        let Lookup {
            path: real,
            end,
            steps,
        } = self.host.files.lookup_from(dir, path);
        let is_socket = matches!(class, Class::ControlSocket | Class::Socket);
        let mut leave_target = false;
        if !steps.is_empty() {
            // People point a dotfile at /dev/null to silence it, and that must not take the device away.
            let is_device = matches!(end, End::Present(meta) if meta.kind == FileKind::Device);
            let spelled = self
                .real_place_of_name(dir, path)
                .filter(|spelled| *spelled != real);
            leave_target = spelled.is_some() && (is_device || self.holds_home(&real));
            if !is_socket {
                self.note_symlinks("the hidden path", &dir.join(path), steps);
                if let Some(link) = spelled {
                    self.policy.hidden.files.get_or_insert(
                        link,
                        Hidden {
                            class,
                            holds,
                            end: None,
                        },
                    );
                }
            }
        }
        if !leave_target {
            let hidden = &mut self.policy.hidden;
            let paths = if is_socket {
                &mut hidden.sockets
            } else {
                &mut hidden.files
            };
            paths.get_or_insert(
                real,
                Hidden {
                    class,
                    holds,
                    end: Some(end),
                },
            );
        }
    }

    /// Where the last name of `path` is, without following it.
    fn real_place_of_name(&self, dir: &Path, path: &Path) -> Option<PathBuf> {
        Some(
            self.host
                .files
                .lookup_from(dir, path.parent()?)
                .path
                .join(path.file_name()?),
        )
    }

    fn hide_root_secrets(&mut self) {
        if !self.policy.protection.is_machine_root {
            return;
        }
        let etc = self.host.files.lookup("/etc".as_ref()).path;
        self.hide_groups(&etc, lists::ROOT_SECRETS, Class::Sealed);
        let ssh = self.host.files.lookup_from(&etc, "ssh".as_ref()).path;
        for (name, _) in self.host.files.list(&ssh).as_deref().unwrap_or_default() {
            if name.as_bytes().starts_with(b"ssh_host_") && name.as_bytes().ends_with(b"_key") {
                self.hide(&ssh, name.as_ref(), Class::Sealed, "SSH host keys");
            }
        }
    }

    /// Asking Windows whose profile it is would mean running a program, so every profile that can be listed is covered.
    fn hide_windows_profiles(&mut self) {
        let files = &self.host.files;
        let is_wsl = files.lookup("/run/WSL".as_ref()).is_dir()
            || self.host.caller.var("WSL_DISTRO_NAME").is_some()
            || kernel::release().to_ascii_lowercase().contains("microsoft");
        if !is_wsl {
            return;
        }
        self.hide(
            ROOT.as_ref(),
            "/mnt/wslg/distro".as_ref(),
            Class::Sealed,
            "a second view of the whole distribution",
        );
        self.hide_groups(ROOT.as_ref(), lists::WSL_SOCKETS, Class::ControlSocket);
        let mut profiles: Vec<_> = self
            .host
            .caller
            .path_var("USERPROFILE")
            .map(Path::to_owned)
            .into_iter()
            .collect();
        for users in ["/mnt/c/Users", "/c/Users"].map(|users| files.lookup(users.as_ref()).path) {
            let names = files.list(&users);
            profiles.extend(
                names
                    .as_deref()
                    .unwrap_or_default()
                    .iter()
                    .map(|(name, _)| users.join(name)),
            );
        }
        let profiles = profiles.iter().map(|profile| files.lookup(profile).path);
        for profile in profiles.filter(|profile| files.list(profile).is_ok()) {
            self.hide(
                &profile,
                "AppData".as_ref(),
                Class::Sealed,
                "the data of Windows programs",
            );
            self.hide_groups(&profile, lists::CREDENTIAL_STORES, Class::Sealed);
            self.hide_groups(&profile, lists::FURTHER_STORES, Class::Sealed);
            self.hide(&profile, ".hermes".as_ref(), Class::Revealable, HERMES);
        }
    }

    fn hide_agent_homes(&mut self, homes: &[PathBuf]) {
        homes
            .iter()
            .for_each(|home| self.hide(home, ".hermes".as_ref(), Class::Revealable, HERMES));
        let named = self.host.caller.var("HERMES_HOME").map(Path::new);
        if let Some(dir) =
            named.and_then(|dir| crate::settings::absolute_path("HERMES_HOME", dir).ok())
        {
            self.hide(ROOT.as_ref(), &dir, Class::Revealable, HERMES);
        }
    }

    fn hide_named_paths(&mut self) -> Result<()> {
        for path in &self.settings.hide {
            let lookup = self.lookup_configured("the `hide` path", path);
            match lookup.end {
                _ if self.holds_home(&lookup.path) => {
                    self.warn(Warning::HideHoldsHome(path.clone()))
                }
                _ if is_provided(&lookup.path) => {
                    return Err(Refusal::HideProvided(path.clone()).into());
                }
                End::Missing { .. } => self.warn(Warning::HideMissing {
                    path: path.clone(),
                    cause: Errno::ENOENT,
                }),
                End::Present(_) | End::Blocked { .. } => {
                    self.hide(ROOT.as_ref(), path, Class::Revealable, NAMED)
                }
            }
        }
        Ok(())
    }

    fn hide_sockets(&mut self) -> Result<()> {
        let root = Path::new(ROOT);
        let mut run_dirs = ["/run", "/var/run"]
            .map(|dir| self.host.files.lookup(dir.as_ref()).path)
            .to_vec();
        run_dirs.dedup();
        run_dirs.iter().for_each(|dir| {
            self.hide_groups(dir, lists::RUN_CONTROL_SOCKETS, Class::ControlSocket)
        });
        self.hide_groups(root, lists::OTHER_CONTROL_SOCKETS, Class::ControlSocket);
        let files = &self.host.files;
        if let Some(agent) = self
            .host
            .caller
            .path_var("SSH_AUTH_SOCK")
            .filter(|agent| !files.lookup(agent).is_dir())
        {
            self.hide(root, agent, Class::ControlSocket, "the SSH agent's socket");
        }
        if self.policy.protection.masks_sockets {
            for path in files
                .bound_sockets()
                .map_err(Error::during("list the host's sockets in /proc/net/unix"))?
            {
                if files
                    .lookup(&path)
                    .meta()
                    .is_some_and(|meta| meta.kind == FileKind::Socket)
                {
                    self.hide(root, &path, Class::Socket, "a host socket");
                }
            }
        }
        Ok(())
    }
}
