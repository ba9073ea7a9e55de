//! The two ways to enforce a policy. `Backend::resolve` chooses one, and the rest of the engine matches on it.

use std::path::Path;

use crate::error::{Error, ErrorKind, Result};
use crate::host::{Caller, Host, Snapshot, kernel, read_only_mounts};
use crate::landlock_only::{self, Grants};
use crate::plan::NamespaceSpec;
use crate::policy::protection::Protection;
use crate::policy::{Description, Explanation, Policy};
use crate::settings::{Isolation, Settings};

pub(crate) enum Backend {
    /// The policy's view is built from mounts, with Landlock and seccomp as further layers.
    Namespaces,
    /// The host's own files and processes, with Landlock rules that open only these paths.
    LandlockOnly(Grants),
}

#[derive(Debug, thiserror::Error)]
#[error("Linux {0} is too old; bellglass needs 5.14 or newer, so upgrade the kernel")]
struct OldKernel(String);

impl Backend {
    /// Resolves `settings`, whose paths are absolute, against the host. `Isolation::Auto` gets namespaces.
    pub(crate) fn resolve(settings: &Settings, host: &Host) -> Result<(Policy, Self)> {
        let release = kernel::release();
        if !kernel::is_supported(&release) {
            return Err(Error::new(ErrorKind::Unavailable, OldKernel(release)));
        }
        match settings.isolation {
            Isolation::Namespaces | Isolation::Auto => {
                let protection = Protection::with_namespaces(settings, host)?;
                Ok((
                    Policy::resolve(settings, host, protection)?,
                    Self::Namespaces,
                ))
            }
            Isolation::Landlock => {
                let (policy, grants) = landlock_only::resolve(settings, host)?;
                Ok((policy, Self::LandlockOnly(grants)))
            }
        }
    }

    /// The namespaces that `settings` will get, which is known before the host's files are read.
    pub(crate) fn namespaces(settings: &Settings, caller: &Caller) -> Option<NamespaceSpec> {
        match settings.isolation {
            Isolation::Namespaces | Isolation::Auto => {
                Some(NamespaceSpec::new(caller, !settings.shares_host_network()))
            }
            Isolation::Landlock => None,
        }
    }

    pub(crate) fn isolation(&self) -> Isolation {
        match self {
            Self::Namespaces => Isolation::Namespaces,
            Self::LandlockOnly(_) => Isolation::Landlock,
        }
    }

    /// What the policy alone lets a command do with the absolute `path`.
    pub(crate) fn verdict(&self, policy: &Policy, files: &Snapshot, path: &Path) -> Explanation {
        match self {
            Self::Namespaces => policy.explain_by_view(files, path),
            Self::LandlockOnly(grants) => grants.explain(policy, files, path),
        }
    }

    /// The same, but also considers the command's descriptors and the host's read-only mounts.
    pub(crate) fn explain(&self, policy: &Policy, files: &Snapshot, path: &Path) -> Explanation {
        let verdict = self.verdict(policy, files, path);
        policy.explain_among(&read_only_mounts(files), files, verdict)
    }

    pub(crate) fn describe(
        &self,
        policy: &Policy,
        settings: &Settings,
        host: &Host,
    ) -> Description {
        policy.describe(settings, host, |path| {
            self.verdict(policy, &host.files, path)
        })
    }
}
