//! The Rust API: commands, children, errors and `reveal`.

use std::fs::File;
use std::io::{Read, Write};
use std::time::Duration;

use bellglass::{Bind, ErrorKind, Profile, Reason, Sandbox, Settings, Stdio};

use crate::support::*;

fn sandbox() -> Sandbox {
    Sandbox::new(Settings::default()).unwrap()
}

/// Launches once, whether the settings are checked at `Sandbox::new` or at the launch.
fn run(settings: Settings, script: &str) -> Result<Ran, bellglass::Error> {
    let output = Sandbox::new(settings)?
        .command("sh")
        .args(["-c", script])
        .output()?;
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Ok(Ran {
        code: output.status.exit_code,
        stdout,
        stderr,
    })
}

#[track_caller]
fn assert_refused(settings: Settings, word: &str) {
    let error = run(settings, "true").unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Settings, "{error}");
    assert!(error.to_string().contains(word), "{error}");
}

#[test]
fn output_collects_both_streams_beyond_a_pipes_capacity() {
    as_caller(|_| {
        let ran = run(
            Settings::default(),
            "head -c 1M /dev/zero >&2; head -c 2M /dev/zero; exit 5",
        )
        .unwrap();
        assert_eq!(
            (ran.code, ran.stdout.len(), ran.stderr.len()),
            (5, 2 << 20, 1 << 20)
        );
    });
}

#[test]
fn output_returns_although_a_background_child_holds_the_pipe() {
    as_caller(|_| {
        assert_eq!(
            run(Settings::default(), "sleep 600 & echo done")
                .unwrap()
                .quiet(),
            "done\n"
        )
    });
}

#[test]
fn command_sets_its_own_environment_directory_limits_and_streams() {
    as_caller(|home| {
        let sandbox = Sandbox::new(
            Settings::default()
                .env("A", "settings")
                .env("B", "settings"),
        )
        .unwrap();
        let (input, log) = (home.write("../input", "input\n"), home.path("../log"));
        let mut command = sandbox.command("sh");
        command.args([
            "-c",
            "cat; echo $A $B $MY_TOKEN ${LANG-unset} $(pwd) $(ulimit -v) $(ulimit -t) >&2",
        ]);
        command
            .env("B", "command")
            .env("MY_TOKEN", "given")
            .env_remove("LANG")
            .current_dir("/usr");
        command.memory_mb(512).cpu_seconds(9);
        command
            .stdin(File::open(input).unwrap())
            .stdout(File::create(log).unwrap())
            .stderr(Stdio::stdout());
        assert_eq!(command.status().unwrap().exit_code, 0);
        assert_eq!(
            home.read("../log"),
            "input\nsettings command given unset /usr 524288 9\n"
        );
    });
}

#[test]
fn child_can_be_talked_to_polled_signalled_and_killed() {
    as_caller(|_| {
        for signal in [libc::SIGTERM, libc::SIGKILL] {
            let mut child = sandbox()
                .command("cat")
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .spawn()
                .unwrap();
            let (mut input, mut echo) = (child.stdin.take().unwrap(), [0; 4]);
            input.write_all(b"ping").unwrap();
            child
                .stdout
                .as_mut()
                .unwrap()
                .read_exact(&mut echo)
                .unwrap();
            assert_eq!(&echo, b"ping");
            assert!(child.try_wait().unwrap().is_none());
            assert!(
                child
                    .wait_timeout(Duration::from_millis(10))
                    .unwrap()
                    .is_none()
            );
            if signal == libc::SIGKILL {
                child.kill()
            } else {
                child.signal(signal)
            }
            .unwrap();
            let outcome = child.wait().unwrap();
            assert_eq!(
                (outcome.reason, outcome.signal),
                (Reason::Signaled, Some(signal))
            );
            assert_eq!(
                child.try_wait().unwrap().unwrap().exit_code,
                outcome.exit_code
            );
        }
    });
}

#[test]
fn timeout_holds_while_the_caller_is_blocked_on_the_output() {
    as_caller(|_| {
        let mut command = sandbox().command("sleep");
        let mut child = command
            .arg("600")
            .timeout(Duration::from_millis(200))
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        child
            .stdout
            .take()
            .unwrap()
            .read_to_end(&mut Vec::new())
            .unwrap();
        let outcome = child.wait().unwrap();
        assert_eq!((outcome.exit_code, outcome.reason), (124, Reason::Timeout));
    });
}

#[test]
fn nul_in_an_argument_or_a_variable_is_an_error() {
    as_caller(|_| {
        assert!(sandbox().command("echo").arg("a\0b").output().is_err());
        assert!(
            sandbox()
                .command("env")
                .env("A", "a\0B=b")
                .output()
                .is_err()
        );
    });
}

#[test]
fn every_launch_reads_the_host_again() {
    as_caller(|home| {
        home.write("~/.cargo/config.toml", "shown");
        let sandbox = sandbox();
        let read_all = || {
            sandbox
                .command("sh")
                .args(["-c", "cat ~/.cargo/* ~/*"])
                .output()
                .unwrap()
                .stdout
        };
        assert_eq!(read_all(), b"shown");
        home.write("~/.cargo/credentials.toml", CANARY);
        home.write("~/notes.txt", " too");
        assert_eq!(read_all(), b"shown too");
    });
}

#[test]
fn deleted_directory_fails_one_command_and_not_the_next() {
    as_caller(|home| {
        let sandbox = sandbox();
        let outcome = sandbox
            .command("true")
            .current_dir(home.path("gone"))
            .status()
            .unwrap();
        assert_eq!(
            (outcome.exit_code, outcome.reason),
            (125, Reason::NotStarted)
        );
        assert!(outcome.hint.unwrap().contains("gone"));
        assert_eq!(sandbox.command("true").status().unwrap().exit_code, 0);
    });
}

#[test]
fn config_file_is_read_only_when_asked_for() {
    as_caller(|home| {
        let file = home.write("~/.config/bellglass/config.toml", "cpu_seconds = 7");
        assert_eq!(
            run(Settings::default(), "ulimit -t").unwrap().quiet(),
            "30\n"
        );
        assert_eq!(
            run(Settings::from_file(file).unwrap(), "ulimit -t")
                .unwrap()
                .quiet(),
            "7\n"
        );
    });
}

#[test]
fn relative_hide_starts_at_home_and_bad_settings_are_errors() {
    as_caller(|home| {
        home.write("~/Documents/tax", CANARY);
        run(Settings::default().hide("Documents"), "cat ~/Documents/tax")
            .unwrap()
            .failed(ABSENT);
        run(
            Settings::default().profile(Profile::Restricted),
            "touch made",
        )
        .unwrap()
        .failed(READ_ONLY);
        assert_refused(Settings::default().workdir("missing"), "missing");
    });
}

#[test]
fn reveal_opens_one_part_of_a_hidden_directory() {
    as_caller(|home| {
        for file in ["~/.hermes/auth.json", "~/.hermes/skills/private/key"] {
            home.write(file, CANARY);
        }
        home.write("~/.hermes/skills/readme", "skill ");
        home.write("../bundle.pem", "bundle");
        let scratch = home.mkdir("~/.hermes/scratch");
        let settings = Settings::default()
            .reveal(Bind::read_only("~/.hermes/skills"))
            .reveal(Bind::writable(&scratch))
            .reveal(Bind::read_only("../bundle.pem").at("~/.hermes/ca.pem"))
            .hide("~/.hermes/skills/private");
        let inside = |script| run(settings.clone(), script).unwrap();
        assert_eq!(
            inside("cd ~/.hermes; touch scratch/made; cat skills/readme ca.pem").quiet(),
            "skill bundle"
        );
        assert!(home.exists("~/.hermes/scratch/made") && !home.exists("~/.hermes/ca.pem"));
        inside("cat ~/.hermes/auth.json").failed(ABSENT);
        inside("cat ~/.hermes/skills/private/key").failed(ABSENT);
        inside("touch ~/.hermes/skills/new").failed(READ_ONLY);
        inside("touch ~/.hermes/new").failed(READ_ONLY);

        assert_refused(Settings::default().workdir(&scratch), ".hermes");
        run(settings.workdir(&scratch), "rm made").unwrap().quiet();
    });
}

#[test]
fn reveal_never_opens_a_credential_store_or_our_own_files() {
    as_caller(|home| {
        home.write("~/.config/bellglass/config.toml", "");
        home.mkdir("~/.hermes/scratch");
        home.symlink("~/.hermes/keys", "~/.ssh");
        home.symlink("~/.hermes/scratch/link", "~/../work");
        for (source, word) in [
            ("~/.ssh", ".ssh"),
            ("~/.aws/credentials", ".aws"),
            ("~/.hermes/keys", ".ssh"),
        ] {
            assert_refused(
                Settings::default().reveal(Bind::read_only(source).at("/tmp/x")),
                word,
            );
        }
        assert_refused(
            Settings::default().reveal(Bind::writable("~/.config/bellglass")),
            "bellglass",
        );
        let scratch = Settings::default().reveal(Bind::writable("~/.hermes/scratch"));
        assert_refused(
            scratch.reveal(Bind::read_only("~/.hermes/scratch/link")),
            "link",
        );

        for above in [
            Bind::read_only("~"),
            Bind::read_only("~").at("/tmp/x"),
            Bind::read_only("..").at("/tmp/x"),
        ] {
            let script = format!("grep -rls {CANARY} ~ /tmp");
            assert_eq!(
                run(Settings::default().reveal(above), &script)
                    .map(|ran| ran.stdout)
                    .unwrap_or_default(),
                ""
            );
        }
    });
}
