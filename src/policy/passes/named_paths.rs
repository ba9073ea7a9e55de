//! The paths that the settings show: the working directory, `scratch`, binds and `reveal`.

use std::path::{Path, PathBuf};

use crate::error::Result;
use crate::host::{Entry, FileKind, Meta, parent, rest_below};
use crate::policy::builder::{PolicyBuilder, directory_at};
use crate::policy::hidden::Class;
use crate::policy::origin::{Origin, Setting};
use crate::policy::refusal::Refusal;
use crate::policy::view::{Kind, Mode, Node};
use crate::policy::warning::Warning;
use crate::settings::{Bind, Profile};

/// A real host path to show.
pub(crate) struct NamedPath {
    pub(crate) key: Setting,
    pub(crate) source: PathBuf,
    pub(crate) meta: Meta,
    pub(crate) mode: Mode,
}

impl PolicyBuilder<'_> {
    pub(crate) fn show_named_paths(&mut self) -> Result<()> {
        let settings = self.settings;
        let workdir_mode = Mode::writable_if(settings.profile != Profile::Restricted);
        // These have to wait for `reveal`, which may open them.
        let mut in_hidden = Vec::new();
        for (key, path, mode) in [
            (Setting::Workdir, &settings.workdir, workdir_mode),
            (Setting::Scratch, &settings.scratch, Mode::Writable),
        ] {
            let Some(path) = path else { continue };
            let dir = self.resolve_directory(key, path, mode)?;
            if self.policy.hidden.hides(&dir.source) {
                in_hidden.push(dir);
            } else {
                self.show_directory(dir)?;
            }
        }
        settings
            .binds
            .iter()
            .try_for_each(|bind| self.show_bind(bind))?;

        if !settings.reveal.is_empty() {
            // A destination in a hidden directory is then made on its mask, whatever the host has there.
            self.mask_hidden_paths();
        }
        let revealed = settings
            .reveal
            .iter()
            .map(|bind| self.show_revealed(bind))
            .collect::<Result<Vec<_>>>()?;
        in_hidden
            .into_iter()
            .try_for_each(|dir| self.show_directory_if_revealed(dir, revealed.iter().flatten()))?;

        for socket in settings
            .network
            .relays
            .iter()
            .filter_map(|relay| relay.socket_path())
        {
            self.lookup_configured("the `relays` socket", socket);
        }
        Ok(())
    }

    /// The one part of bellglass's hidden state directory that this sandbox owns.
    pub(crate) fn show_state(&mut self) -> Result<()> {
        if let Some(path) = &self.settings.state_dir {
            let dir = self.resolve_directory(Setting::Reveal, path, Mode::Writable)?;
            self.mask_hidden_paths();
            let dest = self.make_mount_point(dir.key, &dir.source)?;
            self.show(dir, &dest)?;
        }
        Ok(())
    }

    fn resolve_directory(&mut self, key: Setting, path: &Path, mode: Mode) -> Result<NamedPath> {
        let lookup = self.lookup_configured(
            if key == Setting::Workdir {
                "the working directory"
            } else {
                "the `scratch` directory"
            },
            path,
        );
        let meta = directory_at(&lookup).map_err(|cause| Refusal::Unusable {
            key,
            path: path.into(),
            cause,
        })?;
        if parent(&lookup.path).is_none() && mode == Mode::ReadOnly {
            return Err(Refusal::RootAsWorkdir.into());
        } else if parent(&lookup.path).is_none() {
            return Err(Refusal::WholeMachine {
                key,
                path: lookup.path,
            }
            .into());
        }
        if key == Setting::Workdir && meta.owner != self.host.caller.uid {
            self.warn(Warning::ForeignWorkdir {
                path: lookup.path.clone(),
                owner: meta.owner,
            });
        }
        Ok(NamedPath {
            key,
            source: lookup.path,
            meta,
            mode,
        })
    }

    fn show_directory(&mut self, dir: NamedPath) -> Result<()> {
        let (key, dest) = (dir.key, self.make_mount_point(dir.key, &dir.source)?);
        // A link in an image can lead a directory to another path, where a home in it would get no layout.
        if dest != dir.source && self.holds_home(&dir.source) {
            return Err(Refusal::HoldsHome {
                key,
                path: dir.source,
            }
            .into());
        }
        self.show(dir, &dest)?;
        if key == Setting::Workdir {
            self.policy.workdir = dest;
        } else {
            self.scratch = Some(dest);
        }
        Ok(())
    }

    fn show_directory_if_revealed<'a>(
        &mut self,
        mut dir: NamedPath,
        mut revealed: impl Iterator<Item = &'a PathBuf>,
    ) -> Result<()> {
        if let Some((hidden, found)) = self.policy.hidden.files.nearest(&dir.source)
            && !revealed.any(|source| {
                rest_below(source, hidden)
                    .and(rest_below(&dir.source, source))
                    .is_some()
            })
        {
            return Err(found.refusal(hidden, dir.key, &dir.source));
        }
        // What `reveal` made writable stays so under a read-only profile.
        if self.policy.view.can_write(&dir.source) {
            dir.mode = Mode::Writable;
        }
        self.show_directory(dir)
    }

    /// The source of a bind, or none if it is skipped.
    fn resolve_source(&mut self, key: Setting, bind: &Bind) -> Result<Option<NamedPath>> {
        let lookup = self.lookup_configured("the source", &bind.src);
        let hidden = &self.policy.hidden;
        if key == Setting::Reveal {
            hidden.refuse_unrevealable(&lookup.path, &bind.src)?;
        } else if let Some((hidden, found)) = hidden.files.nearest(&lookup.path) {
            self.warn(Warning::BindInHidden {
                path: bind.src.clone(),
                hidden: hidden.into(),
                holds: found.holds,
            });
            return Ok(None);
        }
        match lookup.found() {
            Ok(_) if bind.writable && parent(&lookup.path).is_none() => {
                Err(Refusal::WholeMachine {
                    key,
                    path: lookup.path,
                }
                .into())
            }
            Ok(meta) => Ok(Some(NamedPath {
                key,
                source: lookup.path,
                meta,
                mode: Mode::writable_if(bind.writable),
            })),
            Err(cause) if bind.writable => {
                self.warn(Warning::BindMissing {
                    path: bind.src.clone(),
                    cause,
                });
                Ok(None)
            }
            Err(cause) => Err(Refusal::Unusable {
                key,
                path: bind.src.clone(),
                cause,
            }
            .into()),
        }
    }

    fn show_bind(&mut self, bind: &Bind) -> Result<()> {
        let Some(shown) = self.resolve_source(Setting::Binds, bind)? else {
            return Ok(());
        };
        let spelled = bind.dest.as_ref().unwrap_or(&bind.src);
        let dest = self.policy.view.lookup(&self.host.files, spelled).path;
        let hidden = &self.policy.hidden.files;
        // bellglass's own state is masked at the other path too, and must not make `/tmp` unbindable.
        let hidden_below = hidden.below(&shown.source).find(|(_, found)| {
            !matches!(found.class, Class::OwnState | Class::Optional) && dest != shown.source
        });
        if let Some((path, found)) = hidden.nearest(&dest) {
            self.warn(Warning::BindInHidden {
                path: spelled.clone(),
                hidden: path.into(),
                holds: found.holds,
            });
        } else if let Some((path, _)) = hidden_below {
            self.warn(Warning::BindAboveHidden {
                path: bind.src.clone(),
                hidden: path.into(),
            });
        } else {
            if shown.meta.kind == FileKind::Device
                && !(dest == shown.source && self.is_usable_device(&dest))
            {
                self.warn(Warning::BindOfDevice(bind.src.clone()));
            }
            let dest = self.make_mount_point(Setting::Binds, spelled)?;
            self.show(shown, &dest)?;
        }
        Ok(())
    }

    fn is_usable_device(&self, path: &Path) -> bool {
        matches!(
            self.policy.view.nodes.get(path),
            Some(Node {
                kind: Kind::Host {
                    mode: Mode::Device,
                    ..
                },
                ..
            })
        )
    }

    /// Returns the real source, unless it was skipped.
    fn show_revealed(&mut self, bind: &Bind) -> Result<Option<PathBuf>> {
        let Some(shown) = self.resolve_source(Setting::Reveal, bind)? else {
            return Ok(None);
        };
        let spelled = bind.dest.as_ref().unwrap_or(&bind.src);
        let dest = self.make_mount_point(Setting::Reveal, spelled)?;
        self.policy.hidden.refuse_unrevealable(&dest, spelled)?;
        if dest != shown.source && self.holds_home(&shown.source) {
            return Err(Refusal::HoldsHome {
                key: Setting::Reveal,
                path: bind.src.clone(),
            }
            .into());
        }
        let source = shown.source.clone();
        self.show(shown, &dest).map(|()| Some(source))
    }

    /// Mounts `shown` at `dest`, which `make_mount_point` gave.
    pub(crate) fn show(&mut self, shown: NamedPath, dest: &Path) -> Result<()> {
        let NamedPath {
            key,
            source,
            meta,
            mode,
        } = shown;
        let (view, files) = (&self.policy.view, &self.host.files);
        let in_place = source == dest;
        let is_provided = view
            .nodes
            .nearest(dest)
            .is_some_and(|(_, node)| matches!(node.kind, Kind::Proc | Kind::Terminals));
        if is_provided || dest == Path::new("/dev") || (!in_place && parent(dest).is_none()) {
            return Err(Refusal::ReservedDest {
                key,
                dest: dest.into(),
            }
            .into());
        }
        let is_made = view.lies_in_made_directory(dest);
        if !is_made
            && matches!(view.entry(files, dest), Entry::Present(there) if there.is_dir() != meta.is_dir())
        {
            return Err(Refusal::KindMismatch {
                key,
                src: source,
                dest: dest.into(),
            }
            .into());
        } else if in_place && self.is_usable_device(dest) {
            return Ok(());
        }
        self.sources.insert(source.clone(), ());
        let stays = |path: &Path, node: &Node| {
            in_place && node.origin == Origin::Base && files.entry(path) != Entry::Missing
        };
        self.policy.view.cover_except(
            dest,
            Node::host(source, meta, mode, Origin::Named(key)),
            stays,
        );
        if in_place && self.lay_out_homes_in(dest, mode) && mode == Mode::Writable {
            self.warn(Warning::HomeWritable { root: dest.into() });
        }
        Ok(())
    }
}
