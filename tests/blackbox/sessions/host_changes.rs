//! What is hidden or protected stays so for a session's next command, whatever the host has done meanwhile.

use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::net::UnixListener;

use bellglass::{ErrorKind, HomeDeny, Landlock, Profile};

use super::*;

#[track_caller]
fn assert_hidden(home: &Home, session: &Session, path: &str) {
    assert_eq!(home.outside(&format!("cat {path}")).ok(), CANARY);
    assert_eq!(
        printed(&mut shell(session, &format!("cat {path}; echo ran"))),
        "ran\n",
        "{path}"
    );
}

#[track_caller]
fn assert_protected(home: &Home, session: &Session, path: &str) {
    let before = home.read(path);
    printed(&mut shell(
        session,
        &format!("echo planted >>{path}; rm -f {path}; mv {path} moved; true"),
    ));
    assert_eq!(home.read(path), before);
}

fn mounts(session: &Session) -> usize {
    printed(session.command("cat").arg("/proc/self/mountinfo"))
        .lines()
        .count()
}

#[test]
fn a_file_that_the_host_replaces_stays_hidden_or_protected() {
    as_caller(|home| {
        let (secret, kept) = (home.write("deep/secret", CANARY), home.write("kept", "old"));
        let session = session_with(
            Settings::default()
                .home_default_deny(HomeDeny::Off)
                .hide(secret)
                .protect(kept),
        );
        let at_first = mounts(&session);
        for round in 0..25 {
            for path in ["deep/secret", "~/.npmrc"] {
                replace_file(home, path, CANARY);
                assert_hidden(home, &session, path);
            }
            replace_file(home, "kept", &round.to_string());
            assert_protected(home, &session, "kept");
        }
        assert_eq!(mounts(&session), at_first);
    });
}

#[test]
fn a_directory_that_the_host_replaces_stays_hidden_or_protected() {
    as_caller(|home| {
        home.write("a/keys/id", CANARY);
        home.write("b/hooks/run", "old");
        let session = session_with(
            Settings::default()
                .hide(home.path("a/keys"))
                .protect(home.path("b/hooks")),
        );
        for (round, dir) in ["a/keys", "a", "b/hooks", "b", "~/.ssh", "a", "b"]
            .into_iter()
            .enumerate()
        {
            if round % 2 == 0 {
                fs::remove_dir_all(home.path(dir)).unwrap();
            } else {
                fs::rename(home.path(dir), home.path(format!("old{round}"))).unwrap();
            }
            home.write("a/keys/id", CANARY);
            home.write("b/hooks/run", "new");
            home.write("~/.ssh/id_ed25519", CANARY);
            assert_hidden(home, &session, "a/keys/id");
            assert_hidden(home, &session, "~/.ssh/id_ed25519");
            assert_protected(home, &session, "b/hooks/run");
            assert_eq!(
                printed(&mut shell(&session, "mv a x || mv b x || echo pinned")),
                "pinned\n"
            );
        }
    });
}

#[test]
fn a_secret_that_is_new_since_the_start_is_hidden() {
    as_caller(|home| {
        let settings = || Settings::default().hide(home.path("later/secret"));
        let sessions = [
            settings(),
            settings().home_default_deny(HomeDeny::Off),
            settings().workdir(home.path("~")),
        ];
        let sessions = sessions.map(session_with);
        for path in [
            "~/.netrc",
            "~/.gnupg/private",
            "~/.config/gh/hosts.yml",
            "~/.cargo/credentials.toml",
        ] {
            home.write(path, CANARY);
            for session in &sessions {
                assert_hidden(home, session, path);
            }
        }
        home.write("later/secret", CANARY);
        for session in &sessions {
            assert_hidden(home, session, &home.abs("later/secret"));
        }
    });
}

#[test]
fn commands_that_start_together_all_wait_for_the_mask() {
    as_caller(|home| {
        let session = session_with(Settings::default().hide(home.write("secret", CANARY)));
        for _ in 0..10 {
            replace_file(home, "secret", CANARY);
            std::thread::scope(|scope| {
                for _ in 0..6 {
                    scope.spawn(|| assert_eq!(printed(session.command("cat").arg("secret")), ""));
                }
            });
        }
    });
}

#[test]
fn a_protected_file_that_is_missing_for_a_while_does_not_end_the_session() {
    as_caller(|home| {
        let session = session_with(Settings::default().protect(home.write("kept", "old")));
        fs::remove_file(home.path("kept")).unwrap();
        assert!(
            shell(&session, "echo planted >kept")
                .status()
                .unwrap_err()
                .to_string()
                .contains("kept")
        );
        home.write("kept", "new");
        assert_protected(home, &session, "kept");
    });
}

#[test]
fn a_replaced_working_directory_is_named() {
    as_caller(|home| {
        let session = session_with(Settings::default().workdir(home.mkdir("../project")));
        fs::rename(home.path("../project"), home.path("../before")).unwrap();
        home.mkdir("../project");
        let error = session.command("true").status().unwrap_err();
        assert!(
            error.kind() == ErrorKind::Ended && error.to_string().contains("project"),
            "{error}"
        );
    });
}

#[test]
fn a_replaced_scratch_directory_is_named() {
    as_caller(|home| {
        let session = session_with(Settings::default().scratch(home.mkdir("../spare")));
        fs::rename(home.path("../spare"), home.path("../before")).unwrap();
        home.mkdir("../spare");
        assert!(
            session
                .command("true")
                .status()
                .unwrap_err()
                .to_string()
                .contains("spare")
        );
    });
}

#[test]
fn a_shown_directory_that_the_host_turns_into_a_credential_store_is_hidden() {
    as_caller(|home| {
        home.write("~/keys/public", "shown");
        home.write("~/.cargo/credentials.toml", CANARY);
        let session = session_with(Settings::default());
        assert_eq!(printed(&mut shell(&session, "cat ~/keys/public")), "shown");
        home.outside(&format!(
            "mv ~/keys ~/.gnupg && echo {CANARY} >~/.gnupg/private"
        ))
        .ok();
        replace_file(home, "~/.cargo/credentials.toml", CANARY);
        home.outside("mv ~/.cargo ~/.cargo.bak").ok();
        assert_eq!(
            printed(&mut shell(
                &session,
                "cat ~/keys/private ~/.cargo/credentials.toml; echo ran"
            )),
            "ran\n"
        );
    });
}

#[test]
fn a_host_socket_that_is_new_since_the_start_is_masked() {
    as_caller(|home| {
        let path = home.mkdir("~/docs").join("late.sock");
        let session = session_with(
            Settings::default()
                .profile(Profile::Workspace)
                .landlock(Landlock::Off),
        );
        printed(&mut session.command("true"));
        let _listener = UnixListener::bind(path).unwrap();
        let look = "test -S ~/docs/late.sock && echo socket; true";
        assert_eq!(home.outside(look).ok(), "socket\n");
        assert_eq!(printed(&mut shell(&session, look)), "");
    });
}

#[test]
fn a_hidden_path_that_roots_commands_cannot_reach_does_not_break_the_session() {
    if !have_root() {
        return;
    }
    as_caller_with(&[User::Root], Home::rerun, |home| {
        let secret = home.write("../theirs/secret", CANARY);
        fs::set_permissions(home.path("../theirs"), fs::Permissions::from_mode(0o700)).unwrap();
        chown(
            home.path("../theirs"),
            Some(User::Ordinary.uid()),
            Some(User::Ordinary.gid()),
        )
        .unwrap();
        let session = session_with(
            Settings::default()
                .hide(secret)
                .hide(home.write("ours", CANARY)),
        );
        replace_file(home, "ours", CANARY);
        assert_hidden(home, &session, "ours");
        assert_hidden(home, &session, "../theirs/secret");
    });
}
