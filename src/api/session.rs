//! The handle of a session.

use std::ffi::OsStr;
use std::sync::Arc;

use super::command::Command;
use crate::engine::session::SessionSandbox;
use crate::error::{Error, ErrorKind, Result};
use crate::settings::Settings;

/// One long-lived sandbox for many commands, from any number of threads.
///
/// `/tmp` and background processes last until it is closed or dropped. Its commands can see and signal each other.
///
/// ```
/// # use bellglass::{Sandbox, Settings};
/// # let dir = tempfile::tempdir()?;
/// let session = Sandbox::new(Settings::default().workdir(dir.path()))?.session()?;
/// session.command("sh").args(["-c", "echo kept > /tmp/note"]).status()?;
/// assert_eq!(session.command("cat").arg("/tmp/note").output()?.stdout, b"kept\n");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Session(pub(crate) Arc<SessionSandbox>);

impl Session {
    pub(crate) fn start(settings: Arc<Settings>) -> Result<Self> {
        SessionSandbox::start(settings).map(Self)
    }

    /// A command that will run in this session. A program without a slash is looked for in the PATH inside.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let (sandbox, limits) = (Arc::clone(&self.0), self.0.settings.command_limits());
        Command::new(
            Box::new(move |_, _| sandbox.slot()),
            limits,
            program.as_ref(),
        )
    }

    /// False once it has been closed, has gone over a whole-tree limit, or was killed from outside.
    pub fn is_alive(&self) -> bool {
        self.0.instance.is_alive()
    }

    /// Kills every process in the session, and returns when they are gone. It is safe to call twice.
    pub fn close(&self) {
        self.0.close();
    }

    /// Closes it, and returns the warnings about its draft. Fails if `undoable` could not apply the changes, which are then
    /// kept as a draft that the error names.
    pub fn finish(&self) -> Result<Vec<String>> {
        self.close();
        let instance = &self.0.instance;
        let end = instance
            .check_owner()
            .ok()
            .and_then(|()| instance.draft_end())
            .unwrap_or_default();
        end.failure.map_or(Ok(end.warnings), |failure| {
            Err(Error::new(
                ErrorKind::Conflict,
                std::io::Error::other(failure),
            ))
        })
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.close();
    }
}

impl std::fmt::Debug for Session {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter
            .debug_struct("Session")
            .field("workdir", &self.0.instance.policy.workdir)
            .finish_non_exhaustive()
    }
}
