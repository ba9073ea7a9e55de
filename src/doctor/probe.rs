//! The test of a real sandbox's boundary, on files made for the purpose.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use super::check::Check;
use crate::api::outcome::Reason;
use crate::api::sandbox::Sandbox;
use crate::engine::command_spec::Waiting;
use crate::engine::instance::Instance;
use crate::error::{Error, Result};
use crate::settings::{Bind, Settings};
use crate::stdio::streams::Route;

/// Only a shell's built-in commands, so that it runs in the barest root.
const SCRIPT: &str = r#"
read -r word < "$1/shown" && echo "read $word"
(echo changed > "$1/shown") 2>/dev/null
(read -r word < "$1/hidden" && echo "leaked $word") 2>/dev/null
echo done"#;
const CANARY: &str = "canary\n";

struct Files(PathBuf);

impl Files {
    fn create() -> std::io::Result<Self> {
        let create_in = |dir: PathBuf| nix::unistd::mkdtemp(&dir.join("bellglass-doctor-XXXXXX"));
        let files = Self(create_in("/tmp".into()).or_else(|_| create_in(std::env::temp_dir()))?);
        ["shown", "hidden"]
            .iter()
            .try_for_each(|name| fs::write(files.0.join(name), CANARY))?;
        Ok(files)
    }
}

impl Drop for Files {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}

/// Also returns the sandbox, which has ended.
pub(super) fn run(settings: &Settings) -> Result<(Arc<Instance>, Vec<Check>)> {
    let files = Files::create().map_err(Error::during("make the doctor's test files in /tmp"))?;
    let settings = settings
        .clone()
        .bind(Bind::read_only(&files.0))
        .hide(files.0.join("hidden"));
    let sandbox = Sandbox::unchecked(settings)?;
    let try_shell = |shell: &[&str]| -> Result<_> {
        let child = sandbox
            .command(shell[0])
            .args(&shell[1..])
            .args(["-c", SCRIPT, "sh"])
            .arg(&files.0)
            .start(
                [Route::Null, Route::Piped, Route::Piped],
                Waiting::Blocking,
                |_| Ok(()),
            )?;
        Ok((Arc::clone(child.instance()), child.wait_with_output()?))
    };
    let (mut instance, mut output) = try_shell(&["/bin/sh"])?;
    for shell in [&["sh"][..], &["busybox", "sh"], &["/busybox", "sh"]] {
        if output.status.reason == Reason::NotStarted && output.status.exit_code == 127 {
            (instance, output) = try_shell(shell)?;
        }
    }
    let said = String::from_utf8_lossy(&output.stdout);
    if !said.ends_with("done\n") {
        let detail = output
            .status
            .hint
            .clone()
            .unwrap_or(format!("a shell exited with {}", output.status.exit_code));
        return Ok((
            instance,
            vec![Check::fail(
                "sandbox",
                detail,
                "give the sandbox a shell, and limits that let it run",
            )],
        ));
    }
    let row = |name, holds, good, bad| {
        if holds {
            Check::ok(name, good)
        } else {
            Check::fail(name, bad, "do not rely on this host, and report the fault")
        }
    };
    let is_unchanged = fs::read_to_string(files.0.join("shown")).is_ok_and(|text| text == CANARY);
    let checks = vec![
        Check::ok(
            "sandbox",
            format!("starts, isolated by {}", output.status.layers.isolation),
        ),
        row(
            "allowed read",
            said.contains("read canary"),
            "a shown file could be read",
            "a shown file could not be read",
        ),
        row(
            "refused write",
            is_unchanged,
            "a read-only file could not be changed",
            "a read-only file was changed",
        ),
        row(
            "hidden path",
            !said.contains("leaked"),
            "a hidden file could not be read",
            "a hidden file was read",
        ),
    ];
    Ok((instance, checks))
}
