//! Which variables a command gets.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use crate::diagnosis::isolations;
use crate::support::*;

const STRIPPED: &str = "
    OPENAI_API_KEY AWS_SECRET_ACCESS_KEY PGPASSWORD MYSQL_PWD SSHPASS KEY MY_SECRETS DB_PASS GPG_PASSPHRASE
    AZURE_CREDENTIAL GOOGLE_APPLICATION_CREDENTIALS GITHUB_TOKEN NPMTOKEN CLIENTSECRET DB_PASSWD MAPSAPIKEY
    npm_config__authToken api-key db.password TOKEN_FILE GIT_CONFIG_KEY_X
    SSH_AUTH_SOCK SSH_AGENT_PID GPG_AGENT_INFO DBUS_SESSION_BUS_ADDRESS WSL_INTEROP";
const KEPT: &str = "
    KEYBOARD_LAYOUT TOKENIZERS_PARALLELISM MONKEY BYPASS PASSENGER_ENV SECRETARY OLDPWD EDITOR GIT_CONFIG_KEY_0
    GIT_CONFIG_KEY_12 odd-name";

fn environment(home: &Home, flags: &[&str]) -> BTreeMap<String, String> {
    let ran = home
        .bellglass(&["run"])
        .args(flags)
        .args(["--", "/usr/bin/env", "-0"])
        .run();
    let pairs = ran
        .quiet()
        .split_terminator('\0')
        .map(|pair| pair.split_once('=').unwrap());
    pairs
        .map(|(name, value)| (name.to_owned(), value.to_owned()))
        .collect()
}

fn with_all(names: &str, value: &str, home: Home) -> Home {
    names
        .split_whitespace()
        .fold(home, |home, name| home.with_env(name, value))
}

#[test]
fn secrets_are_stripped_by_name_and_the_rest_is_inherited() {
    let value = "password=not inspected\nsecond line";
    let seen = environment(
        &with_all(KEPT, value, with_all(STRIPPED, CANARY, Home::new())),
        &[],
    );
    for name in STRIPPED.split_whitespace() {
        assert_eq!(seen.get(name), None, "{name}");
    }
    for name in KEPT.split_whitespace() {
        assert_eq!(seen.get(name).map(String::as_str), Some(value), "{name}");
    }
}

#[test]
fn stripped_secret_cannot_be_read_from_any_process_inside() {
    for home in Home::each() {
        let home = home.with_env("API_TOKEN", CANARY);
        assert!(home.outside("cat /proc/$$/environ").ok().contains(CANARY));
        let inside = home.inside("cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline");
        assert!(
            inside.stdout.contains("HOME=") && !inside.stdout.contains(CANARY),
            "{inside:?}"
        );
    }
}

#[test]
fn passthrough_keeps_a_name_and_env_overrides_it() {
    let home = with_all("A_TOKEN B_TOKEN C_TOKEN EDITOR", "inherited", Home::new());
    let keep = [
        "--env-passthrough",
        "A_TOKEN",
        "--env-passthrough",
        "B_TOKEN",
        "--env-passthrough",
        "UNSET",
    ];
    let set = [
        "--env",
        "B_TOKEN=set",
        "--env",
        "D_TOKEN=a=b",
        "--env",
        "EDITOR=",
    ];
    let seen = environment(&home, &[keep, set].concat());
    let values = [
        "A_TOKEN", "B_TOKEN", "C_TOKEN", "D_TOKEN", "EDITOR", "UNSET",
    ]
    .map(|name| seen.get(name).map(|v| &**v));
    assert_eq!(
        values,
        [
            Some("inherited"),
            Some("set"),
            None,
            Some("a=b"),
            Some(""),
            None
        ]
    );
}

#[test]
fn clear_env_keeps_four_names_and_those_asked_for() {
    let home = with_all("TERM EDITOR A_TOKEN PAGER", "inherited", Home::new());
    let seen = environment(
        &home,
        &[
            "--clear-env",
            "--env-passthrough",
            "A_TOKEN",
            "--env-passthrough",
            "PAGER",
            "--env",
            "B=1",
        ],
    );
    assert_eq!(
        seen.keys().collect::<Vec<_>>(),
        ["A_TOKEN", "B", "HOME", "LANG", "PAGER", "PATH", "TERM"]
    );
    assert_eq!(seen["PATH"], PATH);
}

#[test]
fn tmpdir_always_names_a_writable_directory() {
    let home = Home::new();
    let host_tmp = tempfile::tempdir_in("/tmp").unwrap();
    let unusable = [
        home.path("../missing"),
        home.mkdir("../read-only"),
        home.mkdir("~/.denied"),
        host_tmp.path().into(),
    ];
    let cases = unusable
        .map(|path| (path, "/tmp".to_owned()))
        .into_iter()
        .chain([(home.mkdir("tmp"), home.abs("tmp"))]);
    for (inherited, expected) in cases {
        let ran = home
            .sandboxed(&[], "mktemp > /dev/null && echo $TMPDIR")
            .env("TMPDIR", &inherited)
            .run();
        assert_eq!(ran.quiet().trim_end(), expected, "{inherited:?}");
    }
}

#[test]
fn tmpdir_in_a_writable_root_is_kept_without_namespaces_too() {
    let home = Home::new();
    if !isolations(&home).contains(&"landlock") {
        return;
    }
    let tmpdir = |inherited: &str| {
        let mut command = home.sandboxed(
            &["--isolation", "landlock"],
            "mktemp > /dev/null && echo $TMPDIR",
        );
        command
            .env("TMPDIR", inherited)
            .run()
            .quiet()
            .trim_end()
            .to_owned()
    };
    assert_eq!(tmpdir(text(&home.mkdir("tmp"))), home.abs("tmp"));
    for unusable in ["/tmp", text(&home.mkdir("../read-only"))] {
        assert_ne!(tmpdir(unusable), unusable);
    }
}

#[test]
fn pwd_does_not_name_the_callers_directory_when_the_command_starts_elsewhere() {
    let home = Home::new();
    let (work, project) = (home.work(), home.mkdir("../project"));
    let seen = environment(&home.with_env("PWD", work), &["--workdir", text(&project)]);
    assert_eq!(seen["PWD"], text(&project));
}

#[test]
fn values_need_not_be_utf8() {
    let home = Home::new().with_env("RAW", OsStr::from_bytes(b"\xff\xfe"));
    assert_eq!(
        home.inside(r#"printf %s "$RAW" | od -An -tx1"#).quiet(),
        " ff fe\n"
    );
}
