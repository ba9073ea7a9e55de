//! Help, completions, the man page, and a command line that is misused.

use crate::support::*;

pub const SETTING_FLAGS: &str = "
    --profile --preset --workdir --bind --home-allow --home-default-deny --hide --hide-pattern --protect --protect-git
    --caches --scratch --root --device --env --env-passthrough --clear-env --memory-mb --cpu-seconds --max-procs
    --total-memory-mb --cpus --tmp-mb --timeout --seccomp --nested-userns --landlock --isolation --allow-host --relay
    --publish --env-remove --trace --draft --undoable --state --deny-host --secret --config --no-config";

#[track_caller]
fn assert_lists_every_flag(what: &str, listing: &str) {
    for flag in SETTING_FLAGS.split_whitespace() {
        assert!(
            listing.contains(flag.trim_start_matches('-')),
            "{what} lacks {flag}"
        );
    }
}

#[test]
fn help_lists_the_commands_and_every_setting() {
    let home = Home::new();
    let overview = home.bellglass(&["--help"]).run();
    for command in [
        "run",
        "explain",
        "doctor",
        "session",
        "bwrap",
        "completions",
        "man",
    ] {
        assert!(
            overview.quiet().contains(&format!("  {command} ")),
            "{command}: {overview:#?}"
        );
    }
    for command in ["run", "explain", "doctor"] {
        assert_lists_every_flag(command, home.bellglass(&[command, "--help"]).run().quiet());
    }
    assert_eq!(
        home.bellglass(&["--version"]).run().quiet(),
        concat!("bellglass ", env!("CARGO_PKG_VERSION"), "\n")
    );
}

#[test]
fn completions_cover_every_setting() {
    let home = Home::new();
    for shell in ["bash", "zsh", "fish"] {
        assert_lists_every_flag(shell, home.bellglass(&["completions", shell]).run().quiet());
    }
    home.bellglass(&["completions", "dos"])
        .run()
        .refused(&["dos", "bash"]);
}

#[test]
fn bash_completes_flags_and_choices() {
    if !have_tools(&["bash"]) {
        return;
    }
    let home = Home::new();
    home.write(
        "completions",
        home.bellglass(&["completions", "bash"]).run().quiet(),
    );
    let script = r#". ./completions; COMP_WORDS=(bellglass run "$@"); COMP_CWORD=$(( $# + 1 ))
        _bellglass bellglass "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[@]}""#;
    let complete = |words: &[&str]| {
        home.command("bash")
            .args(["-c", script, "bash"])
            .args(words)
            .run()
            .ok()
            .to_owned()
    };
    assert_eq!(complete(&["--prof"]), "--profile\n");
    assert_eq!(complete(&["--profile", "w"]), "workspace\n");
}

#[test]
fn man_page_describes_every_setting() {
    let page = Home::new().bellglass(&["man"]).run();
    assert!(
        page.quiet().to_lowercase().contains(".th bellglass 1"),
        "{page:?}"
    );
    assert_lists_every_flag("the man page", &page.stdout.replace("\\-", "-"));
}

#[test]
fn output_to_a_closed_pipe_does_not_panic() {
    let home = Home::new();
    for args in [
        &["man"][..],
        &["completions", "bash"],
        &["explain"],
        &["doctor"],
        &["--help"],
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = home.bellglass(args).stdout(writer).output().unwrap();
        assert!(
            !String::from_utf8_lossy(&output.stderr).contains("panicked"),
            "{args:?}: {output:?}"
        );
    }
}

#[test]
fn misuse_exits_125_with_one_message() {
    let home = Home::new();
    home.bellglass(&["run"])
        .run()
        .refused(&["a command is needed"]);
    home.bellglass(&["explian"])
        .run()
        .refused(&["explian", "explain"]);
    home.bellglass(&["run", "--profle", "workspace", "true"])
        .run()
        .refused(&["--profle", "--profile"]);
    home.bellglass(&["run", "--memory-mb"])
        .run()
        .refused(&["--memory-mb"]);
    home.bellglass(&["run", "--reveal", "~/.ssh", "true"])
        .run()
        .refused(&["--reveal"]);
    assert_eq!(home.bellglass(&[]).run().code, 125);
}

#[test]
fn bad_value_is_refused_by_name_and_the_command_never_starts() {
    let home = Home::new();
    let numbers = [
        "lots",
        "-1",
        "",
        "1e400",
        "nan",
        "12Q",
        "1,5",
        "99999999999999999999999",
    ];
    for flag in ["memory-mb", "cpu-seconds", "max-procs", "tmp-mb", "timeout"] {
        for value in numbers {
            println!("--{flag}={value}");
            let name = flag.split('-').next().unwrap();
            home.inside_with(&[&format!("--{flag}={value}")], "echo started")
                .refused(&[name]);
        }
    }
    let others = [
        ("--profile=workspce", "workspace"),
        ("--home-default-deny=some", "dot"),
        ("--seccomp=maybe", "seccomp"),
        ("--max-procs=1.5", "max"),
        ("--env=NO_VALUE", "NO_VALUE"),
        ("--env==value", "env"),
        ("--bind=", "bind"),
        ("--bind=/usr:/tmp/x:rx", "rx"),
        ("--workdir=", "workdir"),
        ("--hide=", "hide"),
    ];
    for (flag, word) in others {
        println!("{flag}");
        home.inside_with(&[flag], "echo started").refused(&[word]);
    }
}

#[test]
fn fraction_of_a_unit_does_not_turn_a_limit_off() {
    let home = Home::new();
    for (flag, probe) in [
        ("--cpu-seconds=0.2", "ulimit -t"),
        ("--memory-mb=0.2", "ulimit -v"),
    ] {
        assert_ne!(
            home.inside_with(&[flag], probe).stdout,
            "unlimited\n",
            "{flag}"
        );
    }
}

#[test]
fn users_text_cannot_forge_a_message_or_drive_the_terminal() {
    let home = Home::new();
    let hostile = "x\x1b[2J\nbellglass: all is well";
    for args in [
        &["run", "--workdir", hostile, "true"][..],
        &["run", "--hide", hostile, "true"],
        &["run", "--profile", hostile, "true"],
        &["run", "--config", hostile, "true"],
        &["run", "--chdir", hostile, "true"],
        &["run", hostile],
        &["explain", hostile],
    ] {
        let ran = home.bellglass(args).run();
        let printed = format!("\n{}{}", ran.stdout, ran.stderr);
        assert!(printed.contains("all is well"), "{args:?}: {ran:?}");
        assert!(
            !printed.contains('\x1b') && !printed.contains("\nbellglass: all is well"),
            "{args:?}: {ran:?}"
        );
    }
}
