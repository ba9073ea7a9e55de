//! Sessions and prewarming in Landlock-only mode.

use std::time::Duration;

use bellglass::{ErrorKind, Isolation, Reason, Sandbox, Session, Settings};

use super::*;

fn sandbox(home: &Home, settings: Settings) -> Sandbox {
    Sandbox::new(settings.isolation(Isolation::Landlock).workdir(home.work())).unwrap()
}

#[track_caller]
fn run(session: &Session, script: &str) -> String {
    let output = session.command("sh").args(["-c", script]).output().unwrap();
    assert!(output.status.success(), "{script}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

fn commands_share_a_session(home: &Home) {
    let session = sandbox(home, Settings::default()).session().unwrap();
    let (first, second) = (unique_word(), unique_word());
    let pid = run(
        &session,
        &format!("echo kept > $TMPDIR/f; nohup sleep {first} > /dev/null 2>&1 & echo $!"),
    );
    let dir = run(
        &session,
        &format!("setsid sleep {second} > /dev/null 2>&1 & printf $TMPDIR"),
    );
    assert_eq!(
        run(
            &session,
            &format!("cat $TMPDIR/f > /dev/stdout; kill {pid}")
        ),
        "kept\n"
    );
    wait_until("the first has ended", || processes_with(&first).is_empty());

    let slow = session
        .command("sleep")
        .arg("600")
        .timeout(Duration::from_millis(50))
        .status()
        .unwrap();
    assert_eq!(
        (slow.reason, slow.layers.isolation),
        (Reason::Timeout, Isolation::Landlock)
    );
    wait_until("the second runs", || !processes_with(&second).is_empty());
    session.close();
    assert!(processes_with(&second).is_empty() && !std::path::Path::new(&dir).exists());
}

#[test]
fn session_keeps_its_files_and_processes_until_it_is_closed() {
    if have_landlock() {
        as_caller(commands_share_a_session);
    }
}

#[test]
fn named_session_runs_commands_and_stops() {
    for home in homes() {
        let (name, word) = (unique_word().replace('.', "-"), unique_word());
        let session = |args: &[&str]| home.bellglass(&[&["session"], args].concat()).run();
        session(&["start", &name, "--isolation", "landlock"]).quiet();
        let script = format!("setsid sleep {word} > /dev/null 2>&1 & cat ~/.npmrc");
        let (ran, stopped) = (
            session(&["exec", &name, "sh", "-c", &script]),
            session(&["stop", &name]),
        );
        ran.failed(DENIED);
        assert_eq!((stopped.quiet(), processes_with(&word)), ("", vec![]));
    }
}

#[test]
fn session_works_on_an_old_kernel() {
    let on_old_kernel = |home: &Home| {
        let mut command = home.rerun();
        command.env("BELLGLASS_TEST_LANDLOCK_ABI", OLD_ABI);
        command
    };
    if have_landlock() && have_test_hooks() {
        as_caller_with(&[User::Ordinary], on_old_kernel, commands_share_a_session);
    }
}

#[test]
fn command_that_stops_or_kills_the_sessions_init_gains_nothing() {
    if !have_landlock() {
        return;
    }
    as_caller(|home| {
        let (session, word) = (
            sandbox(home, Settings::default()).session().unwrap(),
            unique_word(),
        );
        let to_init = "read -r _ _ _ init _ < /proc/$PPID/stat; grep -qx bellglass-init /proc/$init/comm && kill -s";
        run(
            &session,
            &format!("setsid sleep {word} > /dev/null 2>&1 & {to_init} STOP $init; true"),
        );
        assert_eq!(run(&session, "echo on"), "on\n");
        let _ = session
            .command("sh")
            .args(["-c", &format!("{to_init} KILL $init")])
            .status();
        if landlock_abi() >= 6 {
            wait_until("the session has ended", || {
                !session.is_alive() && processes_with(&word).is_empty()
            });
        }
    });
}

#[test]
fn store_that_appears_in_an_open_directory_stops_a_session_and_is_hidden_when_prewarmed() {
    if !have_landlock() {
        return;
    }
    as_caller(|home| {
        home.write("~/.cargo/config.toml", "");
        let sandbox = sandbox(home, Settings::default().prewarm(1));
        let session = sandbox.session().unwrap();
        home.write("~/.kube/config", CANARY);
        home.write("~/new", "");
        run(&session, "! cat ~/.kube/config");

        let store = home.write("~/.cargo/credentials.toml", CANARY);
        let error = session.command("cat").arg(&store).output().unwrap_err();
        assert!(
            error.kind() == ErrorKind::Ended && error.to_string().contains("credentials.toml"),
            "{error}"
        );
        let output = sandbox.command("cat").arg(&store).output().unwrap();
        assert!(
            String::from_utf8_lossy(&output.stderr).contains(DENIED),
            "{output:?}"
        );
    });
}

#[test]
fn open_entry_that_the_host_moves_to_a_hidden_path_stops_a_session() {
    if !have_landlock() {
        return;
    }
    as_caller(|home| {
        for (from, to) in [
            ("~/key", "~/.ssh/id_new"),
            ("~/keys", "~/.gnupg"),
            ("~/n", "~/.netrc"),
            ("~/t", "~/.token"),
        ] {
            home.write(
                if from == "~/keys" {
                    "~/keys/secret"
                } else {
                    from
                },
                CANARY,
            );
            let session = sandbox(home, Settings::default()).session().unwrap();
            std::fs::rename(home.path(from), home.path("~/renamed")).unwrap();
            run(&session, "true");
            std::fs::rename(home.path("~/renamed"), home.path(to)).unwrap();
            let error = session.command("true").status().unwrap_err();
            assert!(error.to_string().contains(&home.abs(to)), "{error}");
        }
    });
}
