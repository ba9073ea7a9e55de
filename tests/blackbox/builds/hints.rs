//! The report's hints for read-only paths, hidden files and a missing network.

use super::BUILD;
use crate::support::*;

/// The hint, which must be both printed and in the report.
#[track_caller]
fn hint(home: &Home, flags: &[&str], script: &str) -> String {
    let (ran, report) = home.reported(flags, script);
    let hint = report["hint"].as_str();
    let printed = Vec::from_iter(hint.map(|hint| format!("bellglass: {hint}")));
    assert_eq!(ran.messages(), printed, "{ran:#?}");
    hint.unwrap_or_default().to_owned()
}

#[track_caller]
fn assert_hint(home: &Home, flags: &[&str], script: &str, words: &str) {
    let hint = hint(home, flags, script);
    assert!(
        hint.contains(words),
        "expected {words:?} for {script:?}: {hint:?}"
    );
}

#[test]
fn a_refused_write_names_the_setting_that_allows_it() {
    let home = Home::new().with_state();
    let bind = format!("{}:rw", text(&home.mkdir("../my data")));
    home.write("kept", "");
    for (flags, script, setting, remedy) in [
        (
            &[][..],
            "touch '../my data/x'",
            "my data\" to `binds`",
            &["--bind", &bind][..],
        ),
        (
            &[],
            "mkdir -p ~/.cache/tool",
            "`caches`",
            &["--caches", "private"],
        ),
        (
            &["--profile", "restricted"],
            "echo x > out",
            "`profile`",
            &["--profile", "workspace"],
        ),
        (&["--protect", "kept"], "echo x > kept", "`protect`", &[]),
    ] {
        assert_hint(&home, flags, script, setting);
        home.inside_with(remedy, script).quiet();
    }
}

#[test]
fn a_hidden_file_is_named_with_what_shows_it() {
    let home = Home::new();
    home.write("~/.config/tool/settings", "");
    assert_hint(
        &home,
        &[],
        "cat ~/.config/tool/settings",
        "\".config/tool\" to `home_allow`",
    );
    home.inside_with(
        &["--home-allow", ".config/tool"],
        "cat ~/.config/tool/settings",
    )
    .quiet();
    let keys = hint(&home, &[], "cat ~/.ssh/id_ed25519");
    assert!(
        keys.contains("SSH keys") && !keys.contains("home_allow"),
        "{keys}"
    );
    assert_hint(&home, &[], "echo npm error code E401 >&2; exit 1", ".npmrc");
}

#[test]
fn a_missing_network_names_the_profile() {
    let home = Home::new();
    for words in [
        "curl: (6) Could not resolve host: a.test",
        "npm error code EAI_AGAIN",
        "connect: Network is unreachable",
    ] {
        assert_hint(
            &home,
            &["--profile", "workspace"],
            &format!("echo '{words}' >&2; exit 1"),
            "--profile network",
        );
    }
}

#[test]
fn a_refused_sandbox_of_the_commands_own_names_nesting() {
    let home = Home::new();
    assert_hint(&home, &[], "unshare --user true", "--nested-userns true");
    home.inside_with(&["--nested-userns", "true"], "unshare --user true")
        .quiet();
}

#[test]
fn weak_evidence_gives_no_hint() {
    let home = Home::new();
    for script in [
        "exit 1",
        "touch ~/x; true",
        "cat ~/.config/absent",
        "echo \"cannot write '$PWD/x': Read-only file system\" >&2; exit 1",
        "echo 'test: Read-only file system' >&2; exit 1",
        "echo Could not resolve host: a.test >&2; exit 6",
        "echo gpg failed to sign the data >&2; exit 1",
        "ls /absent",
        "no-such-program",
        "grep -q absent /etc/passwd",
        "mkdir /tmp",
        "rmdir /usr",
        "touch /usr/not-mine",
        "cat /etc/shadow",
        "cd absent",
        "sh -c 'if'",
        "python3 -c 'import absent'",
        "python3 -c 'import os; os.environ[\"ABSENT_API_KEY\"]'",
        "git status",
        "git frobnicate",
        "make",
        "tar xf absent.tar",
        "curl -sS http://127.0.0.1:9/",
        "echo 'error: no such command: frobnicate' >&2; exit 101",
        "kill -TERM $$",
    ] {
        assert_eq!(hint(&home, &[], script), "", "{script}");
    }
}

#[test]
fn gits_failures_are_explained() {
    if !have_tools(&["git"]) {
        return;
    }
    let home = Home::new().with_repository();
    assert_hint(
        &home,
        &["--workdir", "sub", "--chdir", "sub"],
        "git commit --allow-empty -m x",
        "--protect-git true",
    );
    assert_hint(&home, BUILD, "touch .git/hooks/x", "--protect-git false");

    home.outside("git init -q --bare ../remote && git remote add origin ../remote")
        .ok();
    let remote = home.abs("../remote:rw");
    assert_hint(
        &home,
        &[BUILD, &["--bind", &remote]].concat(),
        "git push -u origin main",
        "upstream",
    );
    assert_eq!(
        home.outside("git -C ../remote log --format=%s main; find . -name '*.lock'")
            .ok(),
        "first\n"
    );
}

#[test]
fn a_signed_commit_is_explained() {
    // ssh-keygen needs a user with a passwd entry.
    if !have_tools(&["git", "ssh-keygen"]) || !have_root() {
        return;
    }
    let home = Home::of(User::Root).with_repository();
    home.outside("ssh-keygen -qt ed25519 -N '' -f ~/.ssh/signing")
        .ok();
    let sign = "git -c gpg.format=ssh -c user.signingKey=$HOME/.ssh/signing commit -qS --allow-empty -m signed";
    assert_hint(&home, BUILD, sign, "--no-gpg-sign");
    home.outside(sign).ok();
}

#[test]
fn the_preset_is_named_where_it_is_the_cure() {
    let home = Home::new();
    assert_hint(&home, &[], "mkdir -p ~/.cache/tool", "--preset build");
    home.script("bun", "#!/bin/sh\nkill -TRAP $$\n");
    assert_hint(&home, &[], "exec ./bun", "--preset build");
}

#[test]
fn a_stripped_variable_that_the_command_misses_is_named() {
    let home = Home::new().with_env("SERVICE_API_KEY", CANARY);
    assert_hint(
        &home,
        &[],
        ": ${SERVICE_API_KEY?is not set}",
        "--env-passthrough SERVICE_API_KEY",
    );
}

#[test]
fn a_hint_reaches_a_terminal_and_a_pipe_that_has_both_streams() {
    if !have_tools(&["script"]) {
        return;
    }
    let home = Home::new();
    let run = format!("{} run -- touch ~/x", text(binary()));
    for line in [
        format!("script -qc '{run}' /dev/null"),
        format!("{run} 2>&1 | cat"),
    ] {
        let ran = home.outside(&line);
        assert!(ran.stdout.contains("--bind "), "{ran:#?}");
    }
}
