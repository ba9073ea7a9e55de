//! Starts a real sandbox, tests its boundary, and says what this host can and cannot give.

mod apparmor;
mod layers;
mod probe;

use serde::Serialize;

use crate::engine::launch_error::{LaunchError, Obstacle};
use crate::engine::resolve::refusal_of_namespaces;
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

/// One finding.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Check {
    /// What was looked at.
    pub name: String,
    /// How it stands.
    pub status: CheckStatus,
    /// What was found, in prose.
    pub detail: String,
    /// What would help, if anything.
    pub fix: Option<String>,
}

/// How a [`Check`] stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum CheckStatus {
    /// As it should be.
    Ok,
    /// Sandboxes work, with less than the best protection.
    Warn,
    /// No sandbox starts, or its boundary does not hold.
    Fail,
}

impl Check {
    fn ok(name: &str, detail: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            status: CheckStatus::Ok,
            detail: detail.into(),
            fix: None,
        }
    }

    fn warn(name: &str, detail: impl Into<String>, fix: impl Into<String>) -> Self {
        Self {
            status: CheckStatus::Warn,
            fix: Some(fix.into()),
            ..Self::ok(name, detail)
        }
    }

    fn fail(name: &str, detail: impl Into<String>, fix: impl Into<String>) -> Self {
        Self {
            status: CheckStatus::Fail,
            ..Self::warn(name, detail, fix)
        }
    }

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

/// The warning of a reduced `/proc` is about the host, and ends in its remedy.
fn of_warning(warning: &str) -> Check {
    match warning.rsplit_once("; ") {
        Some((detail, fix)) if warning.starts_with("/proc") => Check::warn("/proc", detail, fix),
        _ => Check::warn("settings", warning, "see `bellglass explain`"),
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
        Ok((outcome, boundary)) => {
            checks.extend(boundary);
            checks.extend(layers::checks(&settings, &outcome.layers));
            // The warning of a fallback only points here, and gets its own row below.
            let warnings = outcome
                .warnings
                .iter()
                .filter(|warning| !warning.contains("`bellglass doctor`"));
            checks.extend(warnings.map(|warning| of_warning(warning)));
            outcome.layers.isolation == Isolation::Landlock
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
