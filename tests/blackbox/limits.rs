//! The per-process limits, `tmp_mb` and `timeout`, and the hints that name them.

use std::path::PathBuf;

use crate::support::*;

const SPIN: &str = "while :; do :; done";

/// The soft and hard values of address space, CPU time and processes.
fn limits(listing: &str) -> [String; 3] {
    ["Max address space", "Max cpu time", "Max processes"].map(|name| {
        let line = listing
            .lines()
            .find_map(|line| line.strip_prefix(name))
            .unwrap();
        line.split_whitespace()
            .take(2)
            .collect::<Vec<_>>()
            .join(" ")
    })
}

fn limits_with(home: &Home, flags: &[&str]) -> [String; 3] {
    limits(home.inside_with(flags, "cat /proc/self/limits").quiet())
}

#[test]
fn limits_have_their_defaults_and_follow_their_settings() {
    for home in Home::each() {
        assert_eq!(
            limits_with(&home, &[]),
            ["268435456 268435456", "30 30", "258 258"]
        );
        let flags = [
            "--memory-mb",
            "2G",
            "--cpu-seconds",
            "5m",
            "--max-procs",
            "10",
        ];
        assert_eq!(
            limits_with(&home, &flags),
            ["2147483648 2147483648", "300 300", "12 12"]
        );
    }
}

#[test]
fn zero_leaves_the_inherited_limit_and_a_larger_value_is_lowered_to_it() {
    let home = Home::new();
    let under_limits = |flags: &str| {
        let prlimit = "prlimit --as=2147483648:4294967296 --cpu=500:600";
        limits(
            home.outside(&format!(
                "{prlimit} {} run {flags} -- cat /proc/self/limits",
                text(binary())
            ))
            .quiet(),
        )
    };
    let inherited = limits(home.outside("cat /proc/self/limits").ok());
    let off = under_limits("--memory-mb 0 --cpu-seconds 0 --max-procs 0");
    assert_eq!(off, ["2147483648 4294967296", "500 600", &inherited[2]]);
    assert_eq!(
        under_limits("--memory-mb 8G --cpu-seconds 9000")[..2],
        ["4294967296 4294967296", "600 600"]
    );
}

#[test]
fn command_cannot_raise_a_limit() {
    for home in Home::each() {
        home.assert_denied(&[], "ulimit -v 1048576", "Operation not permitted");
        home.assert_denied(&[], "ulimit -t 60", "Operation not permitted");
    }
}

#[test]
fn max_procs_is_how_many_the_command_may_add_whatever_runs_outside() {
    let home = Home::new();
    let _outside: Vec<_> = (0..8)
        .map(|_| home.command("sleep").arg(unique_word()).start())
        .collect();
    let script = "for n in 1 2 3 4 5 6 7 8; do sleep 600 & echo $n; done";
    let ran = home.inside_with(&["--max-procs", "5"], script);
    ran.failed("fork");
    assert_eq!(ran.stdout, "1\n2\n3\n4\n5\n");
    assert_eq!(
        home.inside_with(&["--max-procs", "8"], script)
            .quiet()
            .lines()
            .count(),
        8
    );
}

#[test]
fn tmp_mb_bounds_each_private_directory() {
    let home = Home::new();
    for directory in ["/tmp", "/dev/shm", "/run/user/$(id -u)"] {
        let fill = |megabytes| {
            home.inside_with(
                &["--tmp-mb", "2"],
                &format!("head -c {megabytes}M /dev/zero > {directory}/f"),
            )
        };
        fill(1).quiet();
        fill(3).failed("No space left");
    }
    assert_eq!(
        home.inside("echo $(( $(stat -f -c '%b * %S' /tmp) >> 20 ))")
            .quiet(),
        "1024\n"
    );
    home.inside_with(&["--tmp-mb", "0"], "head -c 3M /dev/zero > /tmp/f")
        .quiet();
}

#[test]
fn cpu_limit_ends_the_command_and_says_so() {
    let (ran, report) = Home::new().reported(&["--cpu-seconds", "1"], SPIN);
    println!("{report}");
    assert_eq!((ran.said(&["cpu"]).code, ran.messages().len()), (137, 1));
    assert_eq!(
        (&report["reason"], &report["signal"]),
        (&"cpu_limit".into(), &9.into()),
        "{report}"
    );
    // The kernel charges the limit by whole ticks, so on a busy machine the exact time falls well short of it.
    assert!(report["cpu_ms"].as_f64().unwrap() > 500.0, "{report}");
}

#[test]
fn cpu_limit_is_named_when_it_ends_a_child_of_the_shell() {
    let ran = Home::new().inside_with(&["--cpu-seconds", "1"], &format!("sh -c '{SPIN}'; exit $?"));
    assert_eq!(ran.said(&["cpu"]).code, 137);
}

#[test]
fn other_kill_is_not_blamed_on_the_cpu_limit() {
    let (ran, report) = Home::new().reported(&[], "kill -9 $$");
    assert_eq!((ran.code, &report["reason"]), (137, &"signaled".into()));
    assert!(!ran.stderr.contains("cpu"), "{ran:?}");
}

#[test]
fn timeout_ends_the_whole_tree_even_if_it_resists() {
    let word = unique_word();
    let script = format!("trap '' TERM INT HUP; setsid sleep {word} & kill -STOP $$");
    let (ran, report) = Home::new().reported(&["--timeout", "0.5"], &script);
    assert_eq!(
        (ran.said(&["timeout"]).code, ran.messages().len()),
        (124, 1)
    );
    assert_eq!(
        (&report["reason"], &report["exit_code"]),
        (&"timeout".into(), &124.into())
    );
    assert!(report["wall_ms"].as_f64().unwrap() >= 490.0, "{report}");
    assert_eq!(processes_with(&word), [0; 0]);
}

#[test]
fn command_that_ends_in_time_is_not_kept_waiting() {
    assert_eq!(
        Home::new()
            .inside_with(&["--timeout", "60m"], "echo done")
            .quiet(),
        "done\n"
    );
}

#[track_caller]
fn assert_memory_hint(home: &Home, flags: &[&str], script: &str) {
    let ran = home.inside_with(flags, script);
    assert_ne!(ran.said(&["memory"]).code, 0);
    assert_eq!(ran.messages().len(), 1, "{ran:#?}");
    assert!(
        ran.stderr.contains("memory_mb") || ran.stderr.contains("--memory-mb"),
        "{ran:#?}"
    );
    home.inside_with(&[flags, &["--memory-mb", "0"]].concat(), script)
        .ok();
}

#[test]
fn node_failing_under_the_memory_limit_gets_a_hint() {
    if have_tools(&["node"]) {
        assert_memory_hint(
            &Home::new(),
            &[],
            "exec node -e 'new WebAssembly.Memory({initial: 1})'",
        );
        assert_memory_hint(
            &Home::new(),
            &[],
            "node -e 'new WebAssembly.Memory({initial: 1})' || exit",
        );
    }
}

#[test]
fn java_failing_under_the_memory_limit_gets_a_hint() {
    if have_tools(&["java"]) {
        assert_memory_hint(&Home::new(), &[], "exec java -version");
    }
}

#[test]
fn python_failing_under_the_memory_limit_gets_a_hint() {
    if have_tools(&["python3"]) {
        assert_memory_hint(&Home::new(), &[], "exec python3 -c 'bytes(300 << 20)'");
        assert_memory_hint(
            &Home::new(),
            &[],
            "exec python3 -c 'x = [bytes(1 << 20) for _ in range(300)]'",
        );
    }
}

#[test]
fn cargo_failing_under_the_memory_limit_gets_a_hint() {
    // The toolchain may lie where only the user of the tests can read it.
    let home = Home::of(if nix::unistd::geteuid().is_root() {
        User::Root
    } else {
        User::Ordinary
    });
    let tools = PathBuf::from(env!("CARGO")).parent().unwrap().to_owned();
    if !have(tools.join("rustc").exists(), "rustc beside cargo") {
        return;
    }
    home.write(
        "Cargo.toml",
        "[package]\nname = 'hello'\nedition = '2021'\n",
    );
    home.write("src/main.rs", "fn main() {}");
    let flags = [
        "--bind",
        text(tools.parent().unwrap()),
        "--env",
        &format!("PATH={}:{PATH}", text(&tools)),
    ];
    assert_memory_hint(
        &home,
        &flags,
        "CARGO_HOME=/tmp/cargo exec cargo build --offline",
    );
}

#[test]
fn plain_failure_gets_no_hint() {
    let home = Home::new();
    for script in [
        "exit 1",
        "false",
        "grep -q absent /dev/null",
        "echo 'test failed' >&2; exit 1",
    ] {
        let (ran, report) = home.reported(&[], script);
        assert_eq!((ran.code, ran.messages().len()), (1, 0), "{ran:?}");
        assert!(report["hint"].is_null(), "{report}");
    }
    if have_tools(&["python3"]) {
        let ran = home.inside("exec python3 -c 'raise ValueError'");
        assert_eq!((ran.code, ran.messages().len()), (1, 0), "{ran:?}");
    }
}

#[test]
fn limit_that_is_off_or_a_command_that_succeeds_gets_no_memory_hint() {
    let home = Home::new();
    assert_eq!(home.inside("echo MemoryError >&2").messages(), [""; 0]);
    assert_eq!(
        home.inside_with(&["--memory-mb", "0"], "echo MemoryError >&2; kill -ABRT $$")
            .messages(),
        [""; 0]
    );
}

#[test]
fn pip_failing_under_the_memory_limit_gets_a_hint() {
    let home = Home::new();
    if !have(home.outside("python3 -c 'import pip'").code == 0, "pip") {
        return;
    }
    // pip reads a requirements file whole.
    home.outside("yes \"#$(printf %1000s)\" | head -c 40M > requirements.txt")
        .ok();
    assert_memory_hint(
        &home,
        &["--memory-mb", "100"],
        "exec python3 -m pip download -q --no-index -r requirements.txt",
    );
}
