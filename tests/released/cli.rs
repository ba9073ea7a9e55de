//! The `bellglass` command, its config file and its JSON.

use std::fs;
use std::io::Write;
use std::net::TcpListener;
use std::thread;

use serde_json::{Value, json};

use crate::{
    EVERY_KEY, Home, assert_description, assert_diagnosis, assert_fields, assert_report,
    assert_rows, have,
};

/// Runs `bellglass ARGS`, which must write `~/report.json`.
#[track_caller]
fn report(home: &Home, subcommand: &str, args: &str) -> Value {
    let output = home.bash(&format!(
        "bellglass {subcommand} --report ~/report.json {args}"
    ));
    let report: Value = home.json("cat ~/report.json; rm ~/report.json");
    assert_report(&report);
    assert_eq!(
        report["exit_code"],
        json!(output.status.code()),
        "{output:?}"
    );
    report
}

/// One setting as a flag and as a config file. The file is `~/one.toml`.
fn spellings(home: &Home, flag: &str, key: &str, value: &str) -> [String; 2] {
    fs::write(home.path("one.toml"), format!("{key} = '{value}'")).unwrap();
    let flag = match flag {
        "--clear-env" => flag.into(),
        _ => format!("{flag} '{value}'"),
    };
    [flag, "--config ~/one.toml".into()]
}

/// Checks rows of `FLAG KEY VALUE SCRIPT`. The script must succeed with the setting, and fail without.
fn assert_effects(home: &Home, rows: &str) {
    for row in rows.trim().lines() {
        let words: Vec<_> = row.trim().splitn(4, ' ').collect();
        let run = |setting: &str| format!("bellglass run {setting} -- bash -c '{}'", words[3]);
        let without = home.bash(&run("")).status.code();
        assert!(
            matches!(without, Some(1..124)),
            "{row}: {without:?} by default"
        );
        for setting in spellings(home, words[0], words[1], words[2]) {
            home.stdout(&run(&setting));
        }
    }
}

#[test]
fn each_setting_has_its_effect() {
    let home = Home::new();
    home.stdout("mkdir -p .git/{objects,refs,hooks}; touch .git/config; echo 'ref: refs/heads/main' >.git/HEAD");
    home.stdout("readlink /proc/self/ns/net >net");
    assert_effects(
        &home,
        r#"
        --profile profile restricted ! touch kept
        --profile profile workspace touch kept && [ "$(readlink /proc/self/ns/net)" != "$(<net)" ]
        --preset preset build [ $(ulimit -v) = unlimited ]
        --workdir workdir ~/out touch ~/out/new
        --bind binds ~/data:/released:ro [ -s /released/file ] && ! touch /released/file
        --bind binds ~/out:rw touch ~/out/new
        --scratch scratch ~/scratch [ "$TMPDIR" = ~/scratch ] && touch ~/scratch/new
        --home-allow home_allow .vimrc [ -s ~/.vimrc ]
        --home-default-deny home_default_deny all [ ! -s ~/data/file ]
        --home-default-deny home_default_deny off [ -s ~/.vimrc ] && [ ! -s ~/.ssh/key ]
        --hide hide ~/project/secret [ ! -s secret ]
        --hide-pattern hide_patterns *.pem [ ! -s a.pem ]
        --protect protect kept ! touch kept
        --protect-git protect_git true ! touch .git/config
        --caches caches private touch ~/.npm/new
        --root root minimal [ ! -s ~/data/file ]
        --env env GREETING=hello [ "$GREETING" = hello ]
        --env-passthrough env_passthrough RELEASED_TOKEN [ "$RELEASED_TOKEN" = token ]
        --clear-env clear_env true [ -z "$RELEASED_PLAIN" ]
        --memory-mb memory_mb 1G [ $(ulimit -v) = 1048576 ]
        --cpu-seconds cpu_seconds 2m [ $(ulimit -t) = 120 ]
        --tmp-mb tmp_mb 8 [ $(($(stat -fc %b*%S /tmp))) = 8388608 ]
        "#,
    );
    if have(
        home.bash("type unshare").status.success(),
        "the program unshare",
    ) {
        assert_effects(
            &home,
            "--nested-userns nested_userns true unshare --user true",
        );
    }
    if have(home.bash("[ -c /dev/fuse ]").status.success(), "/dev/fuse") {
        assert_effects(&home, "--device devices /dev/fuse [ -c /dev/fuse ]");
    }
    home.stdout("bellglass run --device gpu --profile network --preset classic --root host true");
    home.stdout("bellglass run --home-default-deny dot --caches read-only --landlock auto true");
    home.stdout("mkdir ~/image; touch ~/image/marker");
    let paths = home.json("bellglass explain --json --root ~/image /marker /usr/bin");
    assert_eq!(paths["paths"][0]["access"], "read-only");
    assert_eq!(paths["paths"][1]["access"], "hidden");
}

#[test]
fn limits() {
    let home = Home::new();
    for (preset, key, value) in [
        ("classic", "memory_mb", 256),
        ("classic", "cpu_seconds", 30),
        ("classic", "max_procs", 256),
        ("classic", "total_memory_mb", 0),
        ("classic", "cpus", 0),
        ("classic", "tmp_mb", 1024),
        ("classic", "timeout", 0),
        ("build", "memory_mb", 0),
        ("build", "cpu_seconds", 0),
        ("build", "max_procs", 2048),
        ("build", "tmp_mb", 4096),
    ] {
        let limit = |setting: &str| {
            let policy = home.json(&format!(
                "bellglass explain --json --preset {preset} {setting}"
            ));
            policy["limits"][key].as_f64()
        };
        assert_eq!(limit(""), Some(f64::from(value)), "{key}");
        for setting in spellings(&home, &format!("--{}", key.replace('_', "-")), key, "77") {
            assert_eq!(limit(&setting), Some(77.0), "{key}");
        }
    }
}

#[test]
fn layers() {
    let home = Home::new();
    let layers = |args: &str| {
        let report = report(&home, "run", &format!("{args} true"));
        assert_eq!(report["exit_code"], 0, "{report}");
        report["layers"].clone()
    };
    let check = |flag: &str, key: &str, value: &str, field: &str, expected: Value| {
        for setting in spellings(&home, flag, key, value) {
            assert_eq!(layers(&setting)[field], expected, "{key} = {value}");
        }
    };
    check("--seccomp", "seccomp", "true", "seccomp", json!(true));
    check("--seccomp", "seccomp", "false", "seccomp", json!(false));
    check("--landlock", "landlock", "off", "landlock_abi", json!(0));
    check(
        "--isolation",
        "isolation",
        "namespaces",
        "isolation",
        json!("namespaces"),
    );
    check(
        "--isolation",
        "isolation",
        "auto",
        "isolation",
        json!("namespaces"),
    );
    assert_fields(
        &layers("--total-memory-mb 1G"),
        "tree_limits:=cgroup|=watchdog",
    );
    let abi = layers("")["landlock_abi"].clone();
    if have(abi.as_u64() >= Some(3), "Landlock ABI 3") {
        check("--landlock", "landlock", "required", "landlock_abi", abi);
        check(
            "--isolation",
            "isolation",
            "landlock",
            "isolation",
            json!("landlock"),
        );
    }
}

#[test]
fn network() {
    let home = Home::new();
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = server.local_addr().unwrap().port();
    thread::spawn(move || {
        for client in server.incoming() {
            let _ = client.unwrap().write_all(b"hello\n");
        }
    });
    let run =
        |setting: &str, script: &str| format!("--profile workspace {setting} bash -c '{script}'");

    for setting in spellings(
        &home,
        "--relay",
        "relays",
        &format!("4000=127.0.0.1:{port}"),
    ) {
        let args = run(&setting, "head -1 </dev/tcp/127.0.0.1/4000");
        assert_eq!(home.stdout(&format!("bellglass run {args}")), "hello");
    }
    // The server holds the host port, so publishing on it is refused.
    for setting in spellings(&home, "--publish", "publish", &format!("{port}:4000")) {
        let refused = report(&home, "run", &run(&setting, "true"));
        assert!(
            refused["hint"]
                .as_str()
                .unwrap()
                .contains(&port.to_string())
        );
        assert_eq!(refused["exit_code"], 125);
    }

    let target = format!("127.0.0.1:{port}");
    let connect = format!(
        r#"proxy=${{http_proxy##*:}}; exec 3<>/dev/tcp/127.0.0.1/${{proxy%/}}
        printf "CONNECT {target} HTTP/1.1\r\n\r\n" >&3; read -r _ status _ <&3; [ $status = 200 ]"#
    );
    for setting in spellings(&home, "--allow-host", "allow_hosts", &target) {
        assert_eq!(
            report(&home, "run", &run(&setting, &connect))["exit_code"],
            0
        );
    }
    home.stdout("echo 'allow_hosts = []' >~/one.toml");
    let denied = report(&home, "run", &run("--config ~/one.toml", &connect));
    assert_eq!(denied["denied_hosts"], json!([target]));
}

#[test]
fn a_config_file_with_every_key() {
    let home = Home::new();
    fs::write(home.path("every-key.toml"), EVERY_KEY).unwrap();
    let policy = home.json("cd /; bellglass explain --json --config ~/every-key.toml");
    assert_description(&policy);
    assert_eq!(policy["profile"], "workspace");
    assert_eq!(policy["workdir"], json!(home.path("project")));
    let limits = "memory_mb cpu_seconds max_procs total_memory_mb cpus tmp_mb timeout".split(' ');
    let limits: Vec<_> = limits
        .map(|key| policy["limits"][key].as_f64().unwrap())
        .collect();
    assert_eq!(limits, [2048.0, 120.0, 300.0, 512.0, 1.5, 64.0, 90.0]);
    for port in 4001..=4005 {
        assert!(
            policy["network"]
                .as_str()
                .unwrap()
                .contains(&port.to_string())
        );
    }
    let removed = policy["env_removed"].as_array().unwrap();
    assert!(removed.contains(&json!("RELEASED_PLAIN")));
    assert!(!removed.contains(&json!("RELEASED_TOKEN")));

    for (access, paths) in [
        (
            "hidden",
            "secret a.pem ~/data/file ~/.ssh/key ~/every-key.toml",
        ),
        ("read-only", "kept ~/.vimrc /released/data/file"),
        ("writable", "new ~/scratch /released/out /dev/null"),
    ] {
        let rows = home.json(&format!(
            "bellglass explain --json --config ~/every-key.toml {paths}"
        ));
        assert_rows(
            &rows["paths"],
            &format!("path:string access:={access} rule:string"),
        );
    }
}

#[test]
fn where_settings_come_from() {
    let home = Home::new();
    home.stdout("mkdir -p ~/{.config,xdg}/bellglass");
    home.stdout(r#"echo 'profile = "restricted"' >~/.config/bellglass/config.toml"#);
    home.stdout(r#"echo 'profile = "workspace"' >~/xdg/bellglass/config.toml"#);
    for (script, profile) in [
        ("bellglass explain --json", "restricted"),
        (
            "XDG_CONFIG_HOME=~/xdg bellglass explain --json",
            "workspace",
        ),
        ("bellglass explain --json --no-config", "network"),
        ("bellglass explain --json --profile workspace", "workspace"),
    ] {
        assert_eq!(home.json(script)["profile"], profile, "{script}");
    }
}

#[test]
fn statuses_and_reports() {
    let home = Home::new();
    for (args, status, fields) in [
        (
            "--chdir ~/data -- test -s file",
            0,
            "reason:=exited signal:null hint:null",
        ),
        ("sh -c 'exit 7'", 7, "reason:=exited signal:null"),
        ("sh -c 'kill -TERM $$'", 143, "reason:=signaled signal:int"),
        (
            "--timeout 0.05 sleep 600",
            124,
            "reason:=timeout hint:string",
        ),
        (
            "--workdir missing true",
            125,
            "reason:=not_started hint:string",
        ),
        ("./kept", 126, "reason:=not_started"),
        ("no-such-program", 127, "reason:=not_started"),
    ] {
        let report = report(&home, "run", args);
        assert_eq!(report["exit_code"], status, "{args}");
        assert_fields(&report, fields);
    }
    let misuse = home.bash("bellglass run --no-such-flag true");
    assert_eq!(misuse.status.code(), Some(125));
    assert!(misuse.stderr.starts_with(b"bellglass:"));
}

#[test]
fn explain_and_doctor() {
    let home = Home::new();
    assert_description(&home.json("bellglass explain --json"));
    for script in [
        "bellglass explain",
        "bellglass explain .",
        "bellglass doctor",
    ] {
        assert!(!home.stdout(script).is_empty());
    }
    let healthy = home.json("bellglass doctor --json");
    assert_diagnosis(&healthy);
    assert_eq!(healthy["ok"], true);
    let broken = home.json("bellglass doctor --json --workdir missing || [ $? = 1 ]");
    assert_diagnosis(&broken);
    assert_eq!(broken["ok"], false);
}

#[test]
fn named_sessions() {
    struct Stop<'a>(&'a Home);
    impl Drop for Stop<'_> {
        fn drop(&mut self) {
            self.0.bash("bellglass session stop dev");
        }
    }
    let home = Home::new();
    let _stop = Stop(&home);
    home.stdout("bellglass session start dev --profile workspace --env A=a");
    home.stdout("bellglass session exec dev -- touch /tmp/note");
    let script = "bellglass session exec dev --chdir /tmp --env B=b -- sh -c 'echo $A$B n*'";
    assert_eq!(home.stdout(script), "ab note");
    let late = report(&home, "session exec dev", "--timeout 0.05 sleep 600");
    assert_eq!(late["reason"], "timeout");

    assert!(home.stdout("bellglass session list").contains("dev"));
    let list = home.json("bellglass session list --json");
    assert_rows(
        &list["sessions"],
        "name:=dev pid:int started:int workdir:string",
    );
    assert_eq!(list["sessions"][0]["workdir"], json!(home.path("project")));
    home.stdout("bellglass session stop dev");
    assert_eq!(
        home.bash("bellglass session exec dev true").status.code(),
        Some(125)
    );
}

#[test]
fn every_subcommand_that_takes_settings_takes_them_all() {
    let home = Home::new();
    let flags = "--profile workspace --preset classic --workdir . --bind ~/data --scratch ~/scratch \
        --home-allow .vimrc --home-default-deny dot --hide secret --hide-pattern '*.pem' \
        --protect kept --protect-git false --caches read-only --root host --device /dev/null \
        --env A=b --env-passthrough B --clear-env --memory-mb 1G --cpu-seconds 60 --max-procs 99 \
        --total-memory-mb 1G --cpus 1 --tmp-mb 8 --timeout 10m --seccomp true --landlock auto \
        --nested-userns false --isolation namespaces --allow-host localhost:4001 \
        --relay 4002=localhost:4003";
    for config in ["--no-config", "--config ~/empty.toml"] {
        home.stdout(&format!(
            "touch ~/empty.toml; set -- {config} {flags}
            bellglass run \"$@\" true; bellglass explain \"$@\"; bellglass doctor \"$@\"
            bellglass session start all \"$@\"; bellglass session stop all"
        ));
    }
    // No host port is sure to be free, so `--publish` is only parsed here.
    for subcommand in ["run", "explain", "doctor", "session start"] {
        home.stdout(&format!("bellglass {subcommand} --publish 4004 --help"));
    }
}

#[test]
fn help_version_manual_and_completions() {
    let home = Home::new();
    let subcommands = ",run,explain,doctor,session,session start,session exec,session list,\
        session stop,completions,man";
    for name in subcommands.split(',') {
        for args in [
            format!("{name} --help"),
            format!("{name} -h"),
            format!("help {name}"),
        ] {
            assert!(!home.stdout(&format!("bellglass {args}")).is_empty());
        }
    }
    for flag in ["--version", "-V"] {
        let version = home.stdout(&format!("bellglass {flag}"));
        assert!(version.starts_with(concat!("bellglass ", env!("CARGO_PKG_VERSION"))));
    }
    assert!(home.stdout("bellglass man").contains(".TH"));
    for shell in ["bash", "elvish", "fish", "powershell", "zsh"] {
        assert!(
            home.stdout(&format!("bellglass completions {shell}"))
                .contains("workdir")
        );
    }
}
