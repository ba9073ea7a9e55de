//! Resolves the policy and its Landlock grants, for a new sandbox or to check a running session.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::exposure::{first_exposed, workdir_identity};
use super::grants::Grants;
use super::{checks, protection};
use crate::error::{Error, ErrorKind, Result};
use crate::host::Host;
use crate::policy::Policy;
use crate::settings::Settings;

pub(crate) fn resolve(settings: &Settings, host: &Host) -> Result<(Policy, Grants)> {
    checks::check_settings(settings)?;
    let mut policy = Policy::resolve(settings, host, protection::choose(settings, host)?)?;
    checks::check_policy(&policy, settings)?;

    // The host's `/tmp` is closed. A TMPDIR that is not writable gives way to the one from `PrivateFiles`.
    let tmpdir = OsStr::new("TMPDIR");
    let is_usable =
        |dir: &Path| dir.is_absolute() && policy.view.can_write(&host.files.lookup(dir).path);
    if !policy
        .environment
        .get(tmpdir)
        .is_some_and(|dir| is_usable(dir.as_ref()))
    {
        policy.environment.remove(tmpdir);
    }
    let grants = Grants::for_policy(&policy, &host.files);
    host.files.if_known(Ok((policy, grants)))
}

#[derive(Debug, thiserror::Error)]
enum OutdatedRules {
    #[error(
        "the hidden path {0:?} is new since this session began, and `isolation` \"landlock\" cannot close it now; start a new session"
    )]
    Exposed(PathBuf),
    #[error(
        "the session's working directory {0:?} has been replaced on the host; start a new session"
    )]
    WorkdirReplaced(PathBuf),
}

/// Fails if the host has changed so that a running session's Landlock rules, which are fixed, no longer hold the policy.
pub(crate) fn check_session(
    running: &Policy,
    in_force: &Grants,
    settings: &Settings,
    host: &Host,
) -> Result<()> {
    let (wanted, wanted_grants) = resolve(settings, host)?;
    let outdated = if workdir_identity(&wanted) != workdir_identity(running) {
        OutdatedRules::WorkdirReplaced(running.workdir.clone())
    } else if let Some(path) = first_exposed(in_force, &host.files, &wanted, &wanted_grants) {
        OutdatedRules::Exposed(path)
    } else {
        return host.files.if_known(Ok(()));
    };
    host.files
        .if_known(Err(Error::new(ErrorKind::Ended, outdated)))
}
