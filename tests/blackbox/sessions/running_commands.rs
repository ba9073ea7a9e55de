//! What is hidden or protected stays so for a command that is already running, whatever the host does meanwhile.

use std::io::{BufRead, BufReader, Write};
use std::time::Duration;

use bellglass::{Child, ErrorKind, Outcome, Reason, Stdio};

use super::*;

/// Longer than the watcher goes without inotify.
const OLD_AGE: Duration = Duration::from_millis(1200);

/// A shell in a sandbox that runs each line that it is sent. Nobody waits for it meanwhile.
struct Shell {
    child: Child,
    output: BufReader<std::io::PipeReader>,
}

impl Shell {
    fn start(mut command: bellglass::Command) -> Self {
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.stderr(Stdio::null()).spawn().unwrap();
        let output = BufReader::new(child.stdout.take().unwrap());
        let mut shell = Self { child, output };
        assert!(shell.succeeds("sleep 0.05"));
        shell
    }

    fn cold(settings: Settings) -> Self {
        Self::start(Sandbox::new(settings).unwrap().command("sh"))
    }

    fn succeeds(&mut self, script: &str) -> bool {
        let input = self.child.stdin.as_mut().unwrap();
        writeln!(input, "({script}) >/dev/null; echo $?").unwrap();
        let mut status = String::new();
        self.output.read_line(&mut status).unwrap();
        assert!(!status.is_empty(), "{:?}", self.child.wait());
        status == "0\n"
    }

    fn wait_for_guards(&mut self, home: &Home, hidden: &str, protected: &str) {
        for script in [
            format!("grep {CANARY} {hidden}"),
            format!("test -w {protected}"),
        ] {
            home.outside(&script).ok();
            wait_until(&script, || !self.succeeds(&script));
        }
    }

    fn finish(mut self) -> Outcome {
        self.child.wait().unwrap()
    }
}

fn guarded(home: &Home) -> Settings {
    Settings::default()
        .hide(home.write("a/secret", CANARY))
        .protect(home.write("b/kept", "old"))
}

/// The ways in which a host replaces `$d/$f`, after which it holds `$text`.
const REPLACEMENTS: [&str; 6] = [
    "echo $text >$d/new; mv $d/new $d/$f",
    "sed -i s/^/x/ $d/$f",
    "rm $d/$f; sleep 0.03; echo $text >$d/$f",
    "mv $d/$f $(mktemp -u $d/backup.XXXXXX); echo $text >$d/$f",
    "rm -r $d; sleep 0.03; mkdir $d; sleep 0.03; echo $text >$d/$f",
    "mv $d $(mktemp -u old.XXXXXX); mkdir $d; echo $text >$d/$f",
];

fn replace_both(home: &Home, how: &str) {
    home.outside(&format!(
        "set -e; text={CANARY}; d=a f=secret; {how}; d=b f=kept; {how}"
    ))
    .ok();
}

fn assert_guards_come_back(home: &Home, shell: &mut Shell) {
    for how in REPLACEMENTS {
        println!("{how}");
        replace_both(home, how);
        shell.wait_for_guards(home, "a/secret", "b/kept");
        wait_until("the pins", || {
            shell.succeeds("mountpoint a && mountpoint b")
        });
        assert!(!shell.succeeds("mv a x || mv b x || rm b/kept"));
    }
}

fn warns_of(outcome: &Outcome, words: &[&str]) -> bool {
    let has_all = |warning: &String| words.iter().all(|word| warning.contains(word));
    outcome.warnings.iter().any(has_all)
}

#[test]
fn guards_come_back_in_a_cold_run_a_prewarmed_one_and_a_session() {
    as_caller(|home| {
        let prewarmed = Sandbox::new(guarded(home).prewarm(1)).unwrap();
        let session = session_with(guarded(home));
        let cold = Sandbox::new(guarded(home)).unwrap();
        for command in [
            prewarmed.command("sh"),
            cold.command("sh"),
            session.command("sh"),
        ] {
            std::thread::sleep(Duration::from_millis(50));
            let mut shell = Shell::start(command);
            assert_guards_come_back(home, &mut shell);
            let outcome = shell.finish();
            assert!(warns_of(&outcome, &["b/kept", "protection"]), "{outcome:?}");
            assert!(warns_of(&outcome, &["a/secret", "visible"]), "{outcome:?}");
        }
    });
}

#[test]
fn guards_come_back_in_an_old_sandbox_and_after_a_burst_of_replacements() {
    as_caller(|home| {
        let mut shell = Shell::cold(guarded(home));
        std::thread::sleep(OLD_AGE);
        replace_both(home, REPLACEMENTS[3]);
        shell.wait_for_guards(home, "a/secret", "b/kept");
        for _ in 0..500 {
            replace_file(home, "a/secret", CANARY);
            replace_file(home, "b/kept", "new");
        }
        shell.wait_for_guards(home, "a/secret", "b/kept");
        assert_guards_come_back(home, &mut shell);
    });
}

#[test]
fn a_credential_in_a_shown_directory_is_hidden_again() {
    as_caller(|home| {
        home.write("~/.cargo/credentials.toml", CANARY);
        let mut shell = Shell::cold(guarded(home));
        replace_file(home, "~/.cargo/credentials.toml", CANARY);
        shell.wait_for_guards(home, "~/.cargo/credentials.toml", "b/kept");
        assert!(shell.succeeds("test -f ~/.cargo/credentials.toml"));
    });
}

#[test]
fn a_guard_that_cannot_come_back_ends_the_sandbox_with_the_reason() {
    as_caller(|home| {
        home.write("elsewhere", CANARY);
        let session = session_with(guarded(home));
        let shells = [
            Shell::cold(guarded(home)),
            Shell::start(session.command("sh")),
        ];
        home.outside("ln -sf ../elsewhere a/secret").ok();
        for mut shell in shells {
            let outcome = shell.child.wait_timeout(Duration::from_secs(20));
            let outcome = outcome.unwrap().expect("it still runs");
            assert_eq!((outcome.reason, outcome.exit_code), (Reason::Signaled, 137));
            let hint = outcome.hint.unwrap();
            assert!(
                hint.contains("a/secret") && hint.contains("symlink"),
                "{hint}"
            );
        }
        let error = session.command("true").status().unwrap_err();
        assert!(
            error.kind() == ErrorKind::Ended && error.to_string().contains("a/secret"),
            "{error}"
        );
    });
}

#[test]
fn what_a_command_writes_while_a_protected_file_is_gone_is_reported() {
    as_caller(|home| {
        let mut shell = Shell::cold(guarded(home));
        fs::remove_file(home.path("b/kept")).unwrap();
        assert!(shell.succeeds("echo planted >b/new; mv b/new b/kept"));
        assert!(warns_of(&shell.finish(), &["b/kept", "check"]));
    });
}

#[test]
fn an_edit_in_place_or_between_commands_draws_no_warning() {
    as_caller(|home| {
        let session = session_with(guarded(home));
        let shell = Shell::start(session.command("sh"));
        home.outside("echo more >>b/kept").ok();
        assert_eq!(shell.finish().warnings, [""; 0]);
        replace_both(home, REPLACEMENTS[0]);
        std::thread::sleep(Duration::from_millis(50));
        assert_eq!(session.command("true").status().unwrap().warnings, [""; 0]);
    });
}

const WAIT_FOR_GO: &str = "until [ -e go ]; do sleep 0.01; done";
/// Gives up after five seconds, so that what follows shows a guard that never came back.
const WAIT_FOR_GUARD: &str =
    "for i in $(seq 500); do test -w .git/config || break; sleep 0.01; done";

#[test]
fn git_config_stays_protected_on_the_command_line_and_the_changed_key_is_named() {
    if !have_tools(&["git"]) {
        return;
    }
    for home in Home::each() {
        home.outside("git init -q").ok();
        let script = format!(
            "sleep 0.2; echo ready; {WAIT_FOR_GO}; {WAIT_FOR_GUARD}; git config core.pager planted"
        );
        let running = home.sandboxed(&["--protect-git", "true"], &script).start();
        running.wait_for("ready");
        home.outside("git config a.b 1; touch go").ok();
        let ran = running.finish();
        ran.said(&[".git/config", "\"a.b\""]).failed(PINNED);
        assert!(!home.read(".git/config").contains("planted"));
        home.outside("git config core.pager planted").ok();
    }
}

#[test]
fn a_named_sessions_background_job_is_kept_out_between_commands() {
    if !have_tools(&["git"]) {
        return;
    }
    let home = Home::new();
    home.outside("git init -q").ok();
    let named = Named::start_in(home, &["--protect-git", "true"]);
    let job = format!("{WAIT_FOR_GO}; {WAIT_FOR_GUARD}; git config core.pager planted; touch done");
    named.exec(&format!("({job}) >/dev/null 2>&1 &")).ok();
    named.home.outside("git config a.b 1; touch go").ok();
    wait_until("the job", || named.home.exists("done"));
    assert!(!named.home.read(".git/config").contains("planted"));
    named.exec("true").said(&[".git/config", "\"a.b\""]);
    named.exec("true").quiet();
}

fn git_session() -> Session {
    let session = session_with(Settings::default().protect_git(true));
    assert_eq!(session.command("true").status().unwrap().warnings, [""; 0]);
    session
}

#[test]
fn a_session_follows_a_hooks_path_that_is_appended_in_place() {
    if !have_tools(&["git"]) {
        return;
    }
    as_caller(|home| {
        home.outside("git init -q; mkdir there tools").ok();
        let session = git_session();
        let name = |dir| {
            home.outside(&format!(
                "printf '[core]\\nhooksPath={dir}\\n' >>.git/config"
            ))
        };
        let plant = |dir| {
            let script = format!("mkdir -p {dir} && echo planted >{dir}/pre-commit");
            shell(&session, &script).output().unwrap().status
        };
        assert!(plant("there").success() && plant("tools/other").success());
        name("there").ok();
        assert!(!plant("there").success());
        name("tools/absent").ok();
        let outcome = plant("tools/absent");
        assert!(
            warns_of(&outcome, &["tools/absent", "renamed"]),
            "{outcome:?}"
        );
        assert!(!home.exists("tools/absent"));
        assert!(
            !shell(&session, "mv tools x")
                .output()
                .unwrap()
                .status
                .success()
        );
    });
}

#[test]
fn a_session_protects_and_audits_a_repository_that_is_new_since_its_start() {
    if !have_tools(&["git"]) {
        return;
    }
    as_caller(|home| {
        let session = git_session();
        home.outside("git init -q").ok();
        let script = "echo x >.git/hooks/pre-commit; git config a.b 1; echo /tmp >.git/commondir";
        let outcome = shell(&session, script).output().unwrap().status;
        assert!(warns_of(&outcome, &["commondir", "renamed"]), "{outcome:?}");
        assert!(!home.exists(".git/commondir") && !home.exists(".git/hooks/pre-commit"));
        assert!(!home.read(".git/config").contains("[a]"));
    });
}

#[test]
fn what_a_command_plants_does_not_become_trusted_when_another_starts() {
    if !have_tools(&["git"]) {
        return;
    }
    as_caller(|home| {
        home.outside("git init -q; git config core.hooksPath hk")
            .ok();
        let session = git_session();
        let mut planter = Shell::start(session.command("sh"));
        assert!(
            planter
                .succeeds("mkdir hk; echo planted >hk/pre-commit; git init -q nested; touch nested/.git/hooks/x; sleep 0.05")
        );
        let mut outcome = session.command("true").status().unwrap();
        outcome.warnings.extend(planter.finish().warnings);
        assert!(!home.exists("hk"), "{outcome:?}");
        assert!(warns_of(&outcome, &["nested/.git"]), "{outcome:?}");
    });
}
