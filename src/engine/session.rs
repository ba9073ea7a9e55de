//! A session's sandbox: a keeper for each command, and the check of the host before it.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use super::instance::{Gone, Instance, Purpose};
use super::launch_error::LaunchError;
use super::slot::Slot;
use super::subreaper::IdleSubreaper;
use crate::error::{Error, ErrorKind, Result};
use crate::host::{Caller, Host, StalenessCheck};
use crate::launch::restore::{Needed, restore};
use crate::plan::mount::c_path;
use crate::policy::Policy;
use crate::policy::guards::Guard;
use crate::settings::{Isolation, Settings};
use crate::threads::lock;

pub(crate) struct SessionSandbox {
    pub(crate) settings: Arc<Settings>,
    pub(crate) instance: Arc<Instance>,
    /// As it was at the start, so that a change of the caller's HOME does not move the boundary.
    caller: Caller,
    staleness: Mutex<StalenessCheck>,
    idle_subreaper: IdleSubreaper,
}

#[derive(Debug, thiserror::Error)]
enum Outgrown {
    #[error("the session's directory {0:?} has been replaced on the host; start a new session")]
    Replaced(PathBuf),
    #[error(
        "a path in a writable root now has to be guarded, and this session's `nested_userns` would let a command undo that; start a new session"
    )]
    Nesting,
}

impl SessionSandbox {
    pub(crate) fn start(settings: Arc<Settings>) -> Result<Arc<Self>> {
        let max_procs = settings.command_limits().max_procs;
        // Init, the command and its keeper, one keeper that idles and one that is on its way out.
        let max_tasks = if max_procs == 0 {
            0
        } else {
            max_procs.saturating_add(5)
        };
        let (instance, host) = Instance::launch(
            &settings,
            &Purpose {
                outputs: None,
                may_need_terminal: true,
                max_tasks,
            },
        )?;

        Ok(Arc::new(Self {
            settings,
            instance,
            caller: host.caller.clone(),
            staleness: Mutex::new(StalenessCheck::new(host)),
            idle_subreaper: IdleSubreaper::default(),
        }))
    }

    pub(crate) fn slot(&self) -> Result<Slot> {
        if !self.instance.init.is_ours() {
            return Err(Gone::Forked.into());
        }
        self.keep_up_with_host()?;
        let (conn, ticket) = self.idle_subreaper.lend(&self.instance)?;
        Ok(Slot::in_session(Arc::clone(&self.instance), conn, ticket))
    }

    /// A mount lapses when the host replaces its path, and a secret may be new since the launch. Other commands wait
    /// meanwhile, so that none starts before the guards are back.
    fn keep_up_with_host(&self) -> Result<()> {
        let mut staleness = lock(&self.staleness);
        if staleness.is_current() {
            return Ok(());
        }
        let restored = self.restore_guards();
        if restored.is_err() && !self.instance.is_alive() {
            return Err(Gone::Session.into());
        }
        *staleness = restored?;
        Ok(())
    }

    fn restore_guards(&self) -> Result<StalenessCheck> {
        let host = Host::as_seen_by(self.caller.clone());
        if self.instance.layers.isolation == Isolation::Landlock {
            return self
                .instance
                .check_grants(&self.settings, &host)
                .map(|()| StalenessCheck::new(host));
        }
        let (standing, wanted) = (
            &self.instance.policy,
            Policy::resolve(&self.settings, &host)?,
        );
        if let Some(dir) = wanted.replaced_since(standing) {
            return Err(Error::new(ErrorKind::Ended, Outgrown::Replaced(dir.into())));
        } else if standing.protection.nested_mounts && !wanted.protection.nested_mounts {
            return Err(Error::new(ErrorKind::Ended, Outgrown::Nesting));
        }
        let needed = |(path, guard): (&Path, &Guard)| Needed {
            path: c_path(path),
            guard: *guard,
            optional: standing.may_skip_guard(path),
        };
        let guards: Vec<_> = wanted.guards_for(standing).iter().map(needed).collect();
        restore(&self.instance.init, &guards).map_err(|failure| {
            LaunchError::in_restoring(
                failure,
                guards
                    .get(failure.index)
                    .map(|needed| needed.path.as_c_str()),
            )
        })?;
        Ok(StalenessCheck::new(host))
    }
}
