//! Uses every interface of version 0.1.0. Only a formatter may edit this directory.

mod bwrap;
mod cli;
mod library;

use std::io::Write;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::{env, fs};

use serde_json::Value;

const BINARY: &str = env!("CARGO_BIN_EXE_bellglass");
const EVERY_KEY: &str = include_str!("every-key.toml");

/// A fake HOME. Its commands start in `project`, with `bellglass` and `bwrap` on PATH.
struct Home(tempfile::TempDir);

impl Home {
    fn new() -> Self {
        // Not in /tmp, which a sandbox replaces.
        let parent = fs::canonicalize("/var/tmp").unwrap();
        let home = Self(tempfile::TempDir::with_prefix_in("released-", parent).unwrap());
        for dir in "bin data out scratch run state project .ssh .npm .hermes/skills".split(' ') {
            fs::create_dir_all(home.path(dir)).unwrap();
        }
        let files = ".vimrc .ssh/key .hermes/skills/file data/file project/secret project/a.pem project/kept";
        for file in files.split(' ') {
            fs::write(home.path(file), "text\n").unwrap();
        }
        fs::set_permissions(home.path("run"), fs::Permissions::from_mode(0o700)).unwrap();
        symlink(BINARY, home.path("bin/bellglass")).unwrap();
        symlink(BINARY, home.path("bin/bwrap")).unwrap();
        home
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn command(&self, program: impl AsRef<Path>) -> Command {
        let path = format!(
            "{}:/usr/local/bin:/usr/bin:/bin",
            self.path("bin").display()
        );
        let mut command = Command::new(program.as_ref());
        command
            .env_clear()
            .env("HOME", self.0.path())
            .env("PATH", path)
            .env("XDG_RUNTIME_DIR", self.path("run"))
            .env("XDG_STATE_HOME", self.path("state"))
            .env("RELEASED_TOKEN", "token")
            .env("RELEASED_PLAIN", "plain")
            .current_dir(self.path("project"))
            .stdin(Stdio::null());
        command
    }

    fn bash(&self, script: &str) -> Output {
        self.command("bash")
            .args(["--norc", "-ec", script])
            .output()
            .unwrap()
    }

    /// The trimmed output of a script that must succeed.
    #[track_caller]
    fn stdout(&self, script: &str) -> String {
        let output = self.bash(script);
        assert!(output.status.success(), "{script}: {output:?}");
        String::from_utf8(output.stdout).unwrap().trim().into()
    }

    #[track_caller]
    fn json(&self, script: &str) -> Value {
        serde_json::from_str(&self.stdout(script)).unwrap()
    }
}

/// Returns `present`. If it is false, reports the skip, or fails under BELLGLASS_TEST_ALL=1.
fn have(present: bool, what: &str) -> bool {
    if !present {
        let required = env::var_os("BELLGLASS_TEST_ALL").is_some_and(|all| all == "1");
        assert!(
            !required,
            "BELLGLASS_TEST_ALL=1, but this host lacks {what}"
        );
        // The test runner would swallow `eprintln!`.
        let _ = writeln!(std::io::stderr(), "skipped: needs {what}");
    }
    present
}

/// Checks `name:type` pairs. A type may list alternatives with `|`, and `=word` is that string.
#[track_caller]
fn assert_fields(object: &Value, fields: &str) {
    for field in fields.split_whitespace() {
        let (name, types) = field.split_once(':').unwrap();
        let value = object
            .get(name)
            .unwrap_or_else(|| panic!("no {name} in {object}"));
        let fits = |kind: &str| match kind {
            "null" => value.is_null(),
            "bool" => value.is_boolean(),
            "int" => value.is_u64(),
            "number" => value.is_number(),
            "string" => value.is_string(),
            "strings" => value
                .as_array()
                .is_some_and(|all| all.iter().all(Value::is_string)),
            word => value == word.strip_prefix('=').unwrap(),
        };
        assert!(
            types.split('|').any(fits),
            "{name} is not {types} in {object}"
        );
    }
}

#[track_caller]
fn assert_rows(array: &Value, fields: &str) {
    let rows = array.as_array().unwrap();
    assert!(!rows.is_empty());
    for row in rows {
        assert_fields(row, fields);
    }
}

#[track_caller]
fn assert_report(report: &Value) {
    assert_fields(
        report,
        "exit_code:int signal:int|null reason:string hint:string|null",
    );
    assert_fields(report, "wall_ms:number cpu_ms:number max_rss_kb:int");
    assert_fields(report, "denied_hosts:strings warnings:strings");
    assert_fields(
        &report["layers"],
        "isolation:string seccomp:bool landlock_abi:int",
    );
    assert_fields(&report["layers"], "tree_limits:string not_enforced:strings");
}

#[track_caller]
fn assert_description(policy: &Value) {
    assert_fields(policy, "profile:string workdir:string network:string");
    assert_fields(
        policy,
        "env_removed:strings not_enforced:strings warnings:strings",
    );
    assert_fields(
        &policy["limits"],
        "memory_mb:int cpu_seconds:int max_procs:int",
    );
    assert_fields(
        &policy["limits"],
        "total_memory_mb:int cpus:number tmp_mb:int timeout:number",
    );
    assert_rows(&policy["paths"], "path:string access:string rule:string");
}

#[track_caller]
fn assert_diagnosis(diagnosis: &Value) {
    assert_fields(diagnosis, "ok:bool");
    assert_rows(
        &diagnosis["checks"],
        "name:string status:string detail:string fix:string|null",
    );
}
