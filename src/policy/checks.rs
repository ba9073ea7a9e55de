//! The last checks, on the finished view: a command must not be able to change what the next run or the next login will use.

use std::path::Path;

use super::builder::{PolicyBuilder, SymlinkChain};
use super::hidden::Class;
use super::origin::Origin;
use super::refusal::{MAX_MOUNTS, Refusal};
use crate::error::Result;
use crate::host::{End, parent};

impl PolicyBuilder<'_> {
    pub(crate) fn check_mount_count(&self) -> Result<()> {
        let nodes = &self.policy.view.nodes;
        let count = nodes.iter().filter(|(_, node)| node.is_mount()).count();
        if count <= MAX_MOUNTS {
            return Ok(());
        }
        let entries_of = |home: &Path| {
            let below = nodes.below(home);
            below
                .filter(|(_, node)| node.origin == Origin::Home && node.is_mount())
                .count()
        };
        let homes = self.policy.homes.laid_out.iter();
        Err(match homes.map(|home| (entries_of(home), home)).max() {
            Some((entries, home)) if entries > MAX_MOUNTS / 4 => Refusal::CrowdedHome {
                home: home.clone(),
                entries,
                count,
            },
            _ => Refusal::TooManyMounts { count },
        }
        .into())
    }

    pub(crate) fn check_view(&self) -> Result<()> {
        if !self
            .policy
            .view
            .nodes
            .iter()
            .any(|(_, node)| node.changes_host())
        {
            return Ok(());
        }
        self.check_symlink_chains()?;
        self.check_symlinked_home_entries()?;
        self.check_absent_hidden_paths()
    }

    fn check_symlink_chains(&self) -> Result<()> {
        for SymlinkChain { what, path, steps } in &self.symlink_chains {
            if let Some(step) = steps.iter().find(|step| self.policy.view.can_replace(step)) {
                return Err(Refusal::ChangeableStep {
                    what,
                    path: path.clone(),
                    step: step.clone(),
                }
                .into());
            }
        }
        Ok(())
    }

    fn check_symlinked_home_entries(&self) -> Result<()> {
        let view = &self.policy.view;
        // Whoever makes such a link's own directory writable has chosen to let the command change it.
        for link in self
            .symlinked_home_entries()
            .into_iter()
            .filter(|link| !view.can_replace(link))
        {
            let lookup = self.host.files.lookup(&link);
            let end = match &lookup.end {
                End::Present(_) => Some(&lookup.path)
                    .filter(|target| view.can_write(target) || self.has_writable_entries(target)),
                End::Missing { first } | End::Blocked { first, .. } => {
                    Some(first).filter(|first| view.can_replace(first))
                }
            };
            if let Some(step) = lookup
                .steps
                .iter()
                .find(|step| view.can_replace(step))
                .or(end)
            {
                return Err(Refusal::ChangeableDotfile {
                    link,
                    step: step.clone(),
                }
                .into());
            }
        }
        Ok(())
    }

    /// Whether `dir` is a home whose layout shows entries writable.
    fn has_writable_entries(&self, dir: &Path) -> bool {
        self.policy
            .view
            .nodes
            .below(dir)
            .any(|(_, node)| node.origin == Origin::Home && node.changes_host())
    }

    fn check_absent_hidden_paths(&self) -> Result<()> {
        let view = &self.policy.view;
        // Hidden paths come sorted, and most that are absent share their directory with the one before.
        let mut last_read_only = None;
        for (path, hidden) in self.policy.hidden.files.iter() {
            match &hidden.end {
                Some(End::Missing { first }) if hidden.class == Class::Guarded => {
                    let dir = parent(first).map(Path::as_os_str);
                    if dir == last_read_only {
                        continue;
                    } else if !dir.is_some_and(|dir| view.can_write(dir.as_ref())) {
                        last_read_only = dir;
                    } else if view.can_replace(first) {
                        return Err(Refusal::CreatableStore {
                            path: path.into(),
                            holds: hidden.holds,
                        }
                        .into());
                    }
                }
                // A command could have closed that directory to blind this run, and could open it again.
                Some(End::Blocked { first, cause })
                    if parent(first).is_some_and(|dir| view.can_write(dir)) =>
                {
                    return Err(Refusal::HiddenPathUnreachable {
                        path: path.into(),
                        first: first.clone(),
                        cause: *cause,
                    }
                    .into());
                }
                _ => {}
            }
        }
        Ok(())
    }
}
