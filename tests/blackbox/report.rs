//! `--report`: what it holds, and that the command has no say in it.

use serde_json::{Value, json};

use crate::support::*;

fn report_in(home: &Home, path: &str) -> Value {
    let content = home.read(path);
    serde_json::from_str(&content).unwrap_or_else(|error| panic!("{error}: {content:?}"))
}

#[test]
fn report_of_a_plain_run_has_every_key() {
    for home in Home::each() {
        let (ran, report) = home.reported(&[], "sleep 0.05");
        ran.quiet();
        let fixed = json!({"exit_code": 0, "signal": null, "reason": "exited", "hint": null, "denied_hosts": [], "warnings": []});
        for (key, value) in fixed.as_object().unwrap() {
            assert_eq!(report.get(key), Some(value), "{key}: {report}");
        }
        assert!(
            report["wall_ms"].as_f64().unwrap() >= 50.0 && report["cpu_ms"].is_number(),
            "{report}"
        );
        let layers = &report["layers"];
        assert_eq!(
            (&layers["isolation"], &layers["seccomp"]),
            (&json!("namespaces"), &json!(true))
        );
        assert!(
            layers["landlock_abi"].is_u64() && layers["not_enforced"].is_array(),
            "{report}"
        );
        assert!(
            ["none", "cgroup", "watchdog"].contains(&layers["tree_limits"].as_str().unwrap()),
            "{report}"
        );
    }
}

#[test]
fn reported_layers_are_those_in_force() {
    let home = Home::new();
    let count = "grep Seccomp_filters /proc/self/status | cut -f2";
    let inherited = home.outside(count);
    let (ran, report) = home.reported(&[], count);
    assert_eq!(
        (ran.quiet() != inherited.ok(), &report["layers"]["seccomp"]),
        (true, &json!(true))
    );
    let (ran, report) = home.reported(&["--seccomp", "false", "--landlock", "off"], count);
    assert_eq!(
        (ran.quiet(), &report["layers"]["seccomp"]),
        (inherited.ok(), &json!(false))
    );
    assert_eq!(report["layers"]["landlock_abi"], 0);
}

#[test]
fn peak_memory_is_the_commands() {
    let peak = |script| {
        Home::new().reported(&[], script).1["max_rss_kb"]
            .as_u64()
            .unwrap()
    };
    assert!((1..20_000).contains(&peak("true")));
    assert!((64_000..90_000).contains(&peak("dd if=/dev/zero of=/dev/null bs=64M count=1")));
}

#[test]
fn report_is_written_when_the_command_never_starts() {
    let home = Home::new();
    let cases: [(&[&str], i32); 4] = [
        (&["no-such-program"], 127),
        (&["--workdir", "missing", "true"], 125),
        (&["--memory-mb", "lots", "true"], 125),
        (&["--config", "missing.toml", "true"], 125),
    ];
    for (args, code) in cases {
        home.write("../report.json", "left by an earlier run");
        assert_eq!(
            home.bellglass(&["run", "--report", "../report.json"])
                .args(args)
                .run()
                .code,
            code
        );
        let report = report_in(&home, "../report.json");
        assert_eq!(
            (&report["reason"], &report["exit_code"]),
            (&json!("not_started"), &json!(code)),
            "{args:?}"
        );
        assert!(report["hint"].is_string(), "{report}");
    }
}

#[test]
fn each_warning_is_given_once_and_is_in_the_report() {
    let flags = [
        "--hide",
        "absent",
        "--hide",
        "absent",
        "--home-allow",
        ".ssh",
        "--bind",
        "../gone:rw",
    ];
    let (ran, report) = Home::new().reported(&flags, "true");
    let warnings = report["warnings"].as_array().unwrap();
    assert_eq!(
        (ran.code, warnings.len(), ran.messages().len()),
        (0, 3, 3),
        "{ran:#?}"
    );
    for warning in warnings {
        ran.said(&[warning.as_str().unwrap()]);
    }
}

#[test]
fn command_cannot_forge_or_redirect_a_report_in_a_writable_root() {
    let forgery = r#"{"exit_code": 0, "reason": "forged"}"#;
    let attempts = [
        "head -c 9000 /dev/zero >> out/report.json",
        "rm -f out/report.json; cp forgery out/report.json",
        "rm -f out/report.json; ln -s ../../victim/report.json out/report.json",
        "rm -f out/report.json; mkfifo out/report.json",
        "rm -f out/report.json; mkdir -p out/report.json/sub",
        "mv out moved; mkdir out; cp forgery out/report.json",
        "mv out moved; ln -s ../victim out",
        "cp forgery out/report.json; chmod 444 out/report.json; chmod 555 out",
    ];
    for attempt in attempts {
        let home = Home::new();
        home.write("forgery", forgery);
        home.mkdir("out");
        home.write("../victim/report.json", "untouched");
        let ran = home.inside_with(
            &["--report", "out/report.json"],
            &format!("{attempt}; exit 3"),
        );
        println!("{attempt}: {ran:?}");
        assert_eq!(
            (ran.code, home.read("../victim/report.json").as_str()),
            (3, "untouched")
        );
        assert!(home.path("out/report.json").is_file());
        assert_eq!(report_in(&home, "out/report.json")["exit_code"], 3);
    }
}

#[test]
fn link_left_by_an_earlier_run_does_not_redirect_the_report() {
    for (link, target) in [
        ("out/report.json", "../../victim/report.json"),
        ("out", "../victim"),
    ] {
        let home = Home::new();
        home.write("../victim/report.json", "untouched");
        home.symlink(link, target);
        let ran = home.inside_with(&["--report", "out/report.json"], "true");
        assert_eq!(
            home.read("../victim/report.json"),
            "untouched",
            "{link}: {ran:?}"
        );
    }
}

#[test]
fn report_that_cannot_be_written_is_refused_before_the_command_starts() {
    Home::new()
        .inside_with(&["--report", "missing/report.json"], "echo started")
        .refused(&["missing"]);
}

#[test]
fn report_may_go_to_a_descriptor_that_the_command_lacks() {
    let script = format!(
        "{{ {} run --report /dev/fd/3 -- sh -c 'echo x >&3' 3>&1 2> /dev/null; }} | cat",
        text(binary())
    );
    assert_eq!(Home::new().outside(&script).json()["exit_code"], 2);
}
