//! Finds or makes a mount point inside, without creating anything on the host.

use std::path::{Path, PathBuf};

use nix::errno::Errno;

use super::builder::PolicyBuilder;
use super::origin::{Origin, Setting};
use super::refusal::Refusal;
use super::view::{Kind, Mode, Node};
use crate::error::Result;
use crate::host::{End, Entry, parent, rest_below};

impl PolicyBuilder<'_> {
    /// Follows `spelled` inside, and makes sure that something can be mounted where it leads.
    pub(crate) fn make_mount_point(&mut self, key: Setting, spelled: &Path) -> Result<PathBuf> {
        let view = &self.policy.view;
        let lookup = view.lookup(&self.host.files, spelled);
        let host_steps = lookup
            .steps
            .iter()
            .filter_map(|step| Some(view.source_of(step)?.0))
            .collect();
        self.note_symlinks("the destination", spelled, host_steps);

        let unmakeable = |cause| Refusal::DestUnmakeable {
            key,
            dest: spelled.into(),
            cause,
        };
        let first = match lookup.end {
            End::Present(_) => return Ok(lookup.path),
            End::Blocked { cause, .. } => return Err(unmakeable(cause).into()),
            End::Missing { first } => first,
        };
        let view = &mut self.policy.view;
        if view.entry(&self.host.files, &first) != Entry::Missing
            || rest_below(&lookup.path, &first).is_none()
        {
            return Err(unmakeable(Errno::ENOTDIR).into());
        }
        let dir = parent(&first).unwrap_or(&first);
        match view
            .nodes
            .nearest(dir)
            .map(|(dest, node)| (dest.to_owned(), node.clone()))
        {
            Some((_, node)) if node.changes_host() => {
                return Err(Refusal::DestInWritableRoot {
                    key,
                    dest: lookup.path,
                }
                .into());
            }
            Some((
                _,
                Node {
                    kind: Kind::Host { .. },
                    ..
                },
            )) => self.rebuild(dir).map_err(unmakeable)?,
            Some((
                mask,
                Node {
                    kind: Kind::Mask { .. },
                    origin,
                },
            )) => view.insert(mask, Node::new(Kind::Private { writable: false }, origin)),
            _ => {}
        }
        Ok(lookup.path)
    }

    /// Replaces the read-only host directory at `dir` with a tmpfs that shows the same entries, and can take more.
    fn rebuild(&mut self, dir: &Path) -> std::result::Result<(), Errno> {
        let (view, files) = (&mut self.policy.view, &self.host.files);
        let Some((
            host_path,
            Node {
                kind: Kind::Host { source, .. },
                origin,
            },
        )) = view.source_of(dir)
        else {
            return Ok(());
        };
        // A named directory keeps its rule, and with it the sockets that it opens.
        let origin = if matches!(origin, Origin::Named(_)) {
            *origin
        } else {
            Origin::Rebuilt
        };
        let mut hidden_on_the_way = self
            .policy
            .hidden
            .covering(&host_path)
            .map(|(hidden, _)| hidden);
        let is_to_be_masked = hidden_on_the_way
            .any(|hidden| hidden != source && rest_below(hidden, source).is_some());
        let names = if is_to_be_masked {
            [].into()
        } else {
            files.list(&host_path).map_err(|_| Errno::EACCES)?
        };
        view.insert(
            dir,
            Node::new(Kind::Private { writable: false }, Origin::Rebuilt),
        );
        for (name, _) in names.iter() {
            let (dest, source) = (dir.join(name), host_path.join(name));
            if view.nodes.get(&dest).is_some() || self.policy.hidden.contains(&source) {
                continue;
            }
            match files.entry(&source) {
                Entry::Present(meta) => {
                    view.insert(dest, Node::host(source, meta, Mode::ReadOnly, origin))
                }
                Entry::Link(target) => {
                    view.insert(dest, Node::new(Kind::Link { target }, Origin::Rebuilt))
                }
                Entry::Missing | Entry::Blocked(_) => {}
            }
        }
        Ok(())
    }
}
