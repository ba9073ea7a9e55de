//! A session's sandbox: a subreaper for each command, and the check of the host before it.

use std::os::fd::AsFd;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use super::instance::{Gone, Instance};
use super::purpose::Purpose;
use super::slot::{Release, Slot};
use super::subreaper::IdleSubreaper;
use crate::backend::Backend;
use crate::error::{Error, ErrorKind, Result};
use crate::host::{Caller, Host, StalenessCheck};
use crate::landlock_only;
use crate::report::git_audit::set_aside_at_close;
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
enum OutdatedMounts {
    #[error("the session's directory {0:?} has been replaced on the host; start a new session")]
    Replaced(PathBuf),
    #[error(
        "a path in a writable root now has to be guarded, and this session's `nested_userns` would let a command undo that; start a new session"
    )]
    Nesting,
}

impl SessionSandbox {
    pub(crate) fn start(settings: Arc<Settings>) -> Result<Arc<Self>> {
        let (instance, host) =
            super::start(&settings, &Purpose::session(&settings.command_limits()))?;
        instance.watch_guards(None);
        // A fallback to Landlock holds for the session's whole life.
        let isolation = instance.backend.isolation();
        let settings = match settings.isolation {
            Isolation::Auto => Arc::new(Settings::clone(&settings).isolation(isolation)),
            _ => settings,
        };
        Ok(Arc::new(Self {
            settings,
            instance,
            caller: host.caller.clone(),
            staleness: Mutex::new(StalenessCheck::new(host)),
            idle_subreaper: IdleSubreaper::default(),
        }))
    }

    pub(crate) fn slot(&self) -> Result<Slot> {
        self.instance.check_owner()?;
        let guards = &self.instance.guards;
        if let Some(lost) = guards.lost() {
            return Err(Error::new(ErrorKind::Ended, lost));
        }
        guards.accept_changes_if_idle();
        self.check_host()?;
        let (conn, ticket) = self.idle_subreaper.take(&self.instance)?;
        Ok(Slot {
            instance: Arc::clone(&self.instance),
            conn,
            release: Release::Keep(ticket),
        })
    }

    pub(crate) fn close(&self) {
        if self.instance.check_owner().is_ok() {
            self.instance.end();
            for policy in self.instance.guards.to_audit() {
                set_aside_at_close(&self.instance.git_audit, &policy.git);
            }
        }
    }

    /// A secret or a repository may be new since the launch, and the watcher may not yet have restored a guard. Other commands
    /// wait meanwhile, so that none starts before the guards are in place.
    fn check_host(&self) -> Result<()> {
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
        let running = &self.instance.policy;
        if let Backend::LandlockOnly(grants) = &self.instance.backend {
            landlock_only::check_session(running, grants, &self.settings, &host)?;
            return Ok(StalenessCheck::new(host));
        }
        let (wanted, _) = Backend::resolve(&self.settings, &host)?;
        if let Some(dir) = wanted.replaced_since(running) {
            return Err(Error::new(
                ErrorKind::Ended,
                OutdatedMounts::Replaced(dir.into()),
            ));
        } else if running.protection.nested_mounts && !wanted.protection.nested_mounts {
            return Err(Error::new(ErrorKind::Ended, OutdatedMounts::Nesting));
        }
        self.instance
            .guards
            .update(self.instance.init.as_fd(), wanted)?;
        Ok(StalenessCheck::new(host))
    }
}
