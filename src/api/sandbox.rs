//! Settings that have been checked, from which sandboxes are launched.

use std::ffi::OsStr;
use std::os::fd::BorrowedFd;
use std::path::Path;
use std::sync::Arc;

use super::command::Command;
use super::session::Session;
use crate::backend::Backend;
use crate::engine::command_spec::CommandSpec;
use crate::engine::prewarm::Pool;
use crate::engine::purpose::Purpose;
use crate::engine::resolve::{DryRun, prepare};
use crate::engine::slot::Slot;
use crate::engine::templates::Templates;
use crate::error::{Error, ErrorKind, Result};
use crate::host::Host;
use crate::policy::{Description, Explanation};
use crate::settings::{Settings, absolute_path};
use crate::stdio::streams::Streams;

/// Runs each command in a sandbox of its own. Every launch checks the host again, so a credential store that appears
/// later is hidden too. It is cheap to clone, and may be used from any thread.
#[derive(Clone)]
pub struct Sandbox {
    pub(crate) settings: Arc<Settings>,
    templates: Arc<Templates>,
    spares: Option<Arc<Pool>>,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "`prewarm` cannot be combined with `publish`, since only one sandbox can hold a host port; use a session"
)]
struct PrewarmedPorts;

impl Sandbox {
    /// Checks the settings against the host. Relative paths, and the default working directory, are fixed now.
    pub fn new(settings: Settings) -> Result<Self> {
        let mut sandbox = Self::unchecked(settings)?;
        Backend::resolve(&sandbox.settings, &Host::now())?;
        if sandbox.settings.prewarm > 0 {
            if !sandbox.settings.network.publish.is_empty() {
                return Err(Error::new(ErrorKind::Settings, PrewarmedPorts));
            }
            sandbox.spares = Some(Arc::new(Pool::start(Arc::clone(&sandbox.templates))?));
        }
        Ok(sandbox)
    }

    /// For a caller that is about to launch, which checks the settings anyway.
    pub(crate) fn unchecked(settings: Settings) -> Result<Self> {
        let settings = Arc::new(prepare(settings)?);
        Ok(Self {
            templates: Arc::new(Templates::new(Arc::clone(&settings))),
            settings,
            spares: None,
        })
    }

    /// A command that will get a fresh sandbox. A program without a slash is looked for in the PATH inside.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let (sandbox, limits) = (self.clone(), self.settings.command_limits());
        let target = move |spec: &CommandSpec, streams: &Streams| {
            sandbox.slot(spec, &streams.given_outputs())
        };
        Command::new(Box::new(target), limits, program.as_ref())
    }

    /// Launches one sandbox that many commands can share.
    pub fn session(&self) -> Result<Session> {
        Session::start(Arc::clone(&self.settings))
    }

    /// What a command started now could do with `path`, and why.
    ///
    /// ```
    /// # use bellglass::{Access, Sandbox, Settings};
    /// # let dir = tempfile::tempdir()?;
    /// let sandbox = Sandbox::new(Settings::default().workdir(dir.path()))?;
    /// assert_eq!(sandbox.explain("/etc/hosts")?.access, Access::ReadOnly);
    /// assert_eq!(sandbox.explain(dir.path().join("new"))?.access, Access::Writable);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn explain(&self, path: impl AsRef<Path>) -> Result<Explanation> {
        let dry_run = DryRun::new(&self.settings)?;
        dry_run.explain(&absolute_path("path", path.as_ref())?)
    }

    /// The whole policy that a command started now would get.
    pub fn describe(&self) -> Result<Description> {
        DryRun::new(&self.settings)?.describe()
    }

    fn slot(&self, spec: &CommandSpec, outputs: &[BorrowedFd<'_>]) -> Result<Slot> {
        let suits_spare = spec.terminal.is_none()
            && spec.limits.max_procs == self.settings.command_limits().max_procs;
        if suits_spare
            && let Some(spares) = &self.spares
            && let Some(slot) = spares.slot()
        {
            return Ok(slot);
        }
        let purpose = Purpose::cold_run(outputs, spec.terminal.is_some(), &spec.limits);
        self.templates.start(&purpose).map(Slot::cold)
    }
}

impl std::fmt::Debug for Sandbox {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter
            .debug_struct("Sandbox")
            .field("workdir", &self.settings.workdir)
            .finish_non_exhaustive()
    }
}
