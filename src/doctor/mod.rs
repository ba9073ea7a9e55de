//! Starts a real sandbox, tests its boundary, and says what this host can and cannot give.

mod apparmor;
mod check;
mod layers;
mod probe;

use serde::Serialize;

pub use check::{Check, CheckStatus};

use crate::engine::launch_error::{LaunchError, Obstacle};
use crate::engine::resolve::refusal_of_namespaces;
use crate::engine::warning::LaunchWarning;
use crate::error::{Error, ErrorKind};
use crate::host::{Host, kernel};
use crate::settings::{Isolation, Settings};

/// What [`doctor`] found. It serializes to what `bellglass doctor --json` prints.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Diagnosis {
    /// Whether a sandbox with the settings starts and holds.
    pub ok: bool,
    /// One row for each thing looked at.
    pub checks: Vec<Check>,
}

impl Check {
    /// Every error's text ends in its remedy.
    pub(crate) fn of_error(error: &Error) -> Self {
        let text = error.to_string();
        let name = if error.kind() == ErrorKind::Settings {
            "settings"
        } else {
            "sandbox"
        };
        match error
            .cause::<LaunchError>()
            .and_then(|launch| launch.obstacle)
        {
            Some(obstacle) => Self::fail(
                NAMESPACES,
                obstacle.cause(),
                fix_for(obstacle, obstacle.fallback()),
            ),
            None => Self::fail(
                name,
                &text,
                text.split_once("; ")
                    .map_or(text.as_str(), |(_, remedy)| remedy),
            ),
        }
    }
}

const NAMESPACES: &str = "user namespaces";

fn fix_for(obstacle: Obstacle, alternative: &str) -> String {
    match obstacle {
        Obstacle::AppArmor => apparmor::fix(alternative),
        _ => format!("{}{alternative}", obstacle.cure()),
    }
}

/// For a sandbox that has no namespaces: whether it could have them.
fn namespaces(settings: &Settings) -> Check {
    match refusal_of_namespaces(settings, &Host::now()) {
        Some(obstacle) => Check::warn(NAMESPACES, obstacle.cause(), fix_for(obstacle, "")),
        None => Check::warn(
            NAMESPACES,
            "this host has them, and they go unused",
            "set `isolation` to \"auto\"",
        ),
    }
}

impl From<Vec<Check>> for Diagnosis {
    fn from(checks: Vec<Check>) -> Self {
        Self {
            ok: checks.iter().all(|check| check.status != CheckStatus::Fail),
            checks,
        }
    }
}

/// Starts a sandbox with `settings`, and tries an allowed read, a refused write and a hidden path in it.
pub fn doctor(settings: Settings) -> Diagnosis {
    let release = kernel::release();
    let mut checks = vec![if kernel::is_supported(&release) {
        Check::ok("kernel", format!("Linux {release}"))
    } else {
        Check::fail(
            "kernel",
            format!("Linux {release} is too old"),
            "upgrade to Linux 5.14 or newer",
        )
    }];
    let lacks_namespaces = match probe::run(&settings) {
        Ok((sandbox, boundary)) => {
            checks.extend(boundary);
            checks.extend(layers::checks(&settings, &sandbox));
            for warning in &sandbox.policy.warnings {
                checks.push(Check::warn(
                    "settings",
                    warning.to_string(),
                    "see `bellglass explain`",
                ));
            }
            let host = Host::now();
            let verdict = |path: &_| sandbox.backend.verdict(&sandbox.policy, &host.files, path);
            for secret in sandbox.policy.visible_secrets(&host, verdict) {
                let text = secret.to_string();
                let (detail, fix) = text.rsplit_once("; ").unwrap_or((&text, ""));
                checks.push(Check::warn("secrets", detail, fix));
            }
            match sandbox.launch_warning {
                // A fallback gets its own row below.
                None | Some(LaunchWarning::FellBack(_)) => {}
                Some(proc) => checks.push(Check::warn("/proc", proc.detail(), proc.remedy())),
            }
            sandbox.backend.isolation() == Isolation::Landlock
        }
        Err(error) => {
            checks.push(Check::of_error(&error));
            settings.isolation != Isolation::Namespaces
                && refusal_of_namespaces(&settings, &Host::now()).is_some()
        }
    };
    if lacks_namespaces && checks.iter().all(|check| check.name != NAMESPACES) {
        checks.insert(1, namespaces(&settings));
    }
    checks.into()
}
