//! Credentials are hidden where they really are, and a setting that names one keeps getting it.

use crate::support::*;

const MODES: [&[&str]; 2] = [&[], &["--isolation", "landlock"]];

#[track_caller]
fn assert_unreadable(home: &Home, flags: &[&str], path: &str) {
    let script = format!("cat '{}'; echo ran", home.abs(path));
    assert!(home.outside(&script).ok().contains(CANARY));
    assert_eq!(
        home.inside_with(flags, &script).ok(),
        "ran\n",
        "{path} with {flags:?}"
    );
}

#[test]
fn a_store_that_a_variable_has_moved_is_hidden() {
    for (variable, value, store) in [
        ("CARGO_HOME", "../tools", "../tools/credentials.toml"),
        ("XDG_CONFIG_HOME", "~/config", "~/config/gh/hosts.yml"),
        ("XDG_DATA_HOME", "~/data", "~/data/keyrings/login"),
        ("GNUPGHOME", "~/keys", "~/keys/private.key"),
        ("HF_HOME", "../models", "../models/token"),
        ("KUBECONFIG", "~/cluster.yaml", "~/cluster.yaml"),
        (
            "GRADLE_USER_HOME",
            "../gradle",
            "../gradle/develocity/keys.properties",
        ),
    ] {
        let home = Home::new();
        let value = home.abs(value);
        let home = home.with_env(variable, value);
        home.write(store, CANARY);
        for flags in MODES {
            assert_unreadable(&home, flags, store);
        }
        let named = home.abs(store);
        assert_eq!(
            home.inside_with(&["--bind", &named], &format!("cat {named}"))
                .quiet(),
            CANARY
        );
    }
}

#[test]
fn a_moved_store_in_a_writable_root_is_masked_or_warned_of_and_never_refused() {
    let home = Home::new();
    let stores = format!("{}:{}", home.abs("kube.yaml"), home.abs("absent/config"));
    let home = home.with_env("KUBECONFIG", stores);
    home.write("kube.yaml", CANARY);
    assert_eq!(home.inside("cat kube.yaml").quiet(), "");
    assert_eq!(
        home.inside_with(&["--bind", ".:/elsewhere"], "cat /elsewhere/kube.yaml")
            .quiet(),
        ""
    );
    assert_eq!(
        home.inside_with(&["--env-passthrough", "KUBECONFIG"], "cat kube.yaml")
            .quiet(),
        CANARY
    );
    for flags in [MODES[1], &["--nested-userns", "true", "--seccomp", "false"]] {
        home.inside_with(flags, "true")
            .said(&["kube.yaml", "not hidden"])
            .ok();
    }
    let work = home.work();
    home.symlink("link", "kube.yaml");
    let home = home
        .with_env("GNUPGHOME", &work)
        .with_env("KUBECONFIG", work.join("link"));
    home.inside("true")
        .said(&["not hidden", "working directory"])
        .said(&["link", "real path"])
        .ok();
}

#[test]
fn stores_in_shown_directories_are_hidden_unless_named() {
    let home = Home::new();
    home.write("~/.cache/ms-playwright/chromium-1/chrome", "browser");
    for store in [
        "~/.cache/ms-playwright/mcp-chrome/Cookies",
        "~/.cache/snowflake/token",
        "~/.gradle/develocity/keys.properties",
    ] {
        home.write(store, CANARY);
        for flags in [MODES[0], MODES[1], &["--preset", "build"]] {
            assert_unreadable(&home, flags, store);
        }
        assert_eq!(
            home.inside_with(&["--bind", &home.abs(store)], &format!("cat {store}"))
                .quiet(),
            CANARY
        );
    }
    assert_eq!(
        home.inside("cat ~/.cache/ms-playwright/chromium-1/chrome")
            .quiet(),
        "browser"
    );

    let host = home.imitate(&format!(
        "mount -t tmpfs none /run; mkdir /run/secrets; printf {CANARY} > /run/secrets/db"
    ));
    host.inside_with(&[], "cat /run/secrets/db").failed(ABSENT);
    assert_eq!(
        host.inside_with(&["--bind", "/run/secrets"], "cat /run/secrets/db")
            .ok(),
        CANARY
    );
}

#[test]
fn a_deep_path_entry_shows_an_editors_programs_and_not_its_tokens() {
    let home = Home::new();
    let dirs = [
        "~/.config/Code/User/globalStorage/x/bin",
        "~/.vscode-server/bin/latest/cli",
        "~/.local/share/mise/node/bin",
    ];
    let path = format!("{}:{PATH}", dirs.map(|dir| home.abs(dir)).join(":"));
    let home = home.with_env("PATH", path);
    home.script(
        "~/.config/Code/User/globalStorage/x/bin/one",
        "#!/bin/sh\necho 1",
    );
    home.script("~/.vscode-server/bin/abc/cli/two", "#!/bin/sh\necho 2");
    home.symlink("~/.vscode-server/bin/latest", "abc");
    home.script(
        "~/.local/share/mise/node/bin/three",
        "#!/bin/sh\ncat ~/.local/share/mise/node/lib",
    );
    home.write("~/.local/share/mise/node/lib", "3\n");
    for flags in MODES {
        assert_eq!(
            home.inside_with(flags, "one; two; three").quiet(),
            "1\n2\n3\n"
        );
        for store in [
            "~/.config/Code/User/globalStorage/state.vscdb",
            "~/.vscode-server/data/token",
        ] {
            home.write(store, CANARY);
            assert_unreadable(&home, flags, store);
        }
    }
    let whole = home.inside_with(
        &["--home-allow", ".vscode-server"],
        "cat ~/.vscode-server/data/token",
    );
    assert_eq!(whole.quiet(), CANARY);
}

#[test]
fn env_remove_takes_names_and_globs_and_gives_way_to_a_name() {
    let home = Home::new()
        .with_env("APP_A", "a")
        .with_env("APP_B", "b")
        .with_env("OTHER", "c")
        .with_env("GITHUB_PAT", "d");
    let script = "echo $APP_A,$APP_B,$OTHER,$GITHUB_PAT";
    assert_eq!(home.inside(script).quiet(), "a,b,c,\n");
    assert_eq!(
        home.inside_with(&["--env-remove", "APP_*", "--env-remove", "OTHER"], script)
            .quiet(),
        ",,,\n"
    );
    let flags = [
        "--env-remove",
        "APP_?",
        "--env-passthrough",
        "APP_B",
        "--env-passthrough",
        "GITHUB_PAT",
    ];
    assert_eq!(home.inside_with(&flags, script).quiet(), ",b,c,d\n");
    home.inside_with(&["--env-remove", "A,B"], script)
        .refused(&["env_remove", "list"]);
}

#[test]
fn explain_and_doctor_name_the_secrets_that_pass_without_their_values() {
    let home = Home::new()
        .with_env("DATABASE_URL", format!("postgres://me:{CANARY}@db/app"))
        .with_env("SITE", "https://me@a:1/b@c");
    home.write(
        "~/.bashrc",
        format!("export API_KEY='{CANARY}'\n# export OLD_TOKEN=x\nexport NEW_TOKEN=$(pass x)\n"),
    );
    assert!(home.inside("echo $DATABASE_URL").quiet().contains(CANARY));
    for subcommand in ["explain", "doctor"] {
        let said = home.bellglass(&[subcommand]).run().ok().to_owned();
        for word in ["DATABASE_URL", "env_remove", ".bashrc", "API_KEY"] {
            assert!(said.contains(word), "{said}");
        }
        for word in [CANARY, "SITE", "OLD_TOKEN", "NEW_TOKEN"] {
            assert!(!said.contains(word), "{said}");
        }
        let cured = home
            .bellglass(&[
                subcommand,
                "--env-remove",
                "DATABASE_URL",
                "--hide",
                &home.abs("~/.bashrc"),
            ])
            .run();
        assert!(
            !cured.ok().contains("password") && !cured.ok().contains("API_KEY"),
            "{cured:?}"
        );
    }
}
