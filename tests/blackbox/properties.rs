//! Generated homes, full of symlinks, under generated settings. PROPTEST_CASES and PROPTEST_RNG_SEED widen the search.

use std::cell::Cell;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::support::*;

/// Each of these is missing, a link to one of `places`, or a directory that holds a file named `f`.
const DIRECTORIES: &[&str] = &[
    "../data",
    "../data/sub",
    "../work/sub",
    "../work/sub/deep",
    "~/docs",
    "~/docs/sub",
    "~/.tool",
    "~/.tool/sub",
    "~/.cache",
    "~/.cache/huggingface",
    "~/.gradle",
    "~/.config",
    "~/.config/git",
    "~/.config/tool",
    "~/.local",
    "~/.local/bin",
    "~/.local/share",
    "~/.local/share/tool",
    "~/.kube",
    "~/.config/gh",
    "~/.local/share/keyrings",
    "~/.cache/mozilla",
    "~/.hermes",
    "~/.hermes/sub",
];
const STORES: &[&str] = &[
    "~/.kube/f",
    "~/.config/gh/f",
    "~/.local/share/keyrings/f",
    "~/.cache/mozilla/f",
    "~/.hermes/f",
    "~/.config/git/credentials",
    "~/.gradle/gradle.properties",
    "~/.cache/huggingface/token",
    "~/.cache/huggingface/stored_tokens",
];

#[derive(Clone, Debug)]
enum Entry {
    Missing,
    Directory,
    Link(&'static str),
}

#[derive(Clone, Debug)]
struct Case {
    entries: Vec<(&'static str, Entry)>,
    flags: Vec<String>,
    on_path: &'static str,
}

fn places() -> impl Strategy<Value = &'static str> + Clone {
    prop_oneof![5 => select(DIRECTORIES), 1 => select(&["~", "..", "../work", "~/.ssh"][..])]
}

fn setting() -> impl Strategy<Value = String> {
    let with_path = |flag: &'static str, suffix: &'static str| {
        places().prop_map(move |path| format!("--{flag}={path}{suffix}"))
    };
    prop_oneof![
        3 => with_path("bind", ""),
        3 => with_path("bind", ":rw"),
        1 => with_path("bind", "/f:rw"),
        2 => with_path("workdir", ""),
        1 => with_path("scratch", ""),
        2 => with_path("home-allow", ""),
        2 => with_path("hide", ""),
        1 => with_path("hide", "/f"),
        2 => with_path("protect", ""),
        2 => select(&["--home-default-deny=off", "--home-default-deny=all", "--profile=restricted"][..]).prop_map(String::from),
    ]
}

fn moved_bind() -> impl Strategy<Value = String> {
    let dest = prop_oneof![places(), Just("/tmp/moved")];
    (places(), dest, select(&["ro", "rw"][..]))
        .prop_map(|(source, dest, mode)| format!("--bind={source}:{dest}:{mode}"))
}

fn cases(setting: impl Strategy<Value = String>) -> impl Strategy<Value = Case> {
    let entry = prop_oneof![20 => Just(Entry::Directory), 1 => Just(Entry::Missing), 2 => places().prop_map(Entry::Link)];
    let entries: Vec<_> = DIRECTORIES
        .iter()
        .map(|path| (Just(*path), entry.clone()))
        .collect();
    (entries, vec(setting, 0..5), places()).prop_map(|(entries, flags, on_path)| Case {
        entries,
        flags,
        on_path,
    })
}

impl Case {
    fn build(&self) -> Home {
        let home = Home::new();
        for (path, entry) in &self.entries {
            if home.exists(path) || !home.path(path).parent().unwrap().is_dir() {
                continue;
            }
            match entry {
                Entry::Missing => continue,
                Entry::Directory => home.write(format!("{path}/f"), "plain"),
                Entry::Link(target) => home.symlink(path, home.path(target)),
            };
        }
        for store in STORES {
            // A store that is a link to HOME or above it hides nothing, so it holds no secret here.
            let directory = home.path(store).parent().unwrap().canonicalize();
            if directory.is_ok_and(|directory| !home.path("~").starts_with(directory)) {
                home.write(store, CANARY);
            }
        }
        let path = format!("{PATH}:{}", home.abs(self.on_path));
        home.with_env("PATH", path)
    }

    fn flags(&self) -> Vec<&str> {
        self.flags.iter().map(String::as_str).collect()
    }
}

/// `property` says whether the sandbox started. Refusing everything must not pass.
fn check(
    cases: impl Strategy<Value = Case>,
    property: impl Fn(&Case) -> Result<bool, TestCaseError>,
) {
    let config = Config {
        cases: 150,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    };
    let config = proptest::test_runner::contextualize_config(config);
    let (total, started) = (config.cases, Cell::new(0));
    let result = TestRunner::new(config).run(&cases, |case| {
        property(&case).map(|ran| started.set(started.get() + u32::from(ran)))
    });
    result.unwrap_or_else(|failure| panic!("{failure}"));
    assert!(
        started.get() > total / 4,
        "only {} of {total} sandboxes started",
        started.get()
    );
}

#[test]
fn no_settings_reveal_an_always_hidden_path() {
    check(
        cases(prop_oneof![4 => setting(), 1 => moved_bind()]),
        |case| {
            let home = case.build();
            let script = format!(
                "grep -rls {CANARY} {} /tmp/moved; echo searched",
                text(home.base())
            );
            let ran = home.inside_with(&case.flags(), &script);
            prop_assert!(ran.code == 125 || ran.stdout == "searched\n", "{:#?}", ran);
            Ok(ran.code == 0)
        },
    );
}

#[test]
fn explain_agrees_with_a_real_sandbox() {
    // Every file has content, so an empty one is a mask.
    let probe = r#"for f; do
        if ! test -s "$f"; then echo hidden; elif true 2> /dev/null >> "$f"; then echo writable; else echo read-only; fi
    done"#;
    check(cases(setting()), |case| {
        let home = case.build();
        let files = DIRECTORIES
            .iter()
            .map(|directory| format!("{directory}/f"))
            .chain(STORES.iter().map(|s| s.to_string()));
        let files: Vec<_> = files
            .map(|file| home.path(file))
            .filter(|file| file.is_file())
            .collect();
        let real = home
            .sandboxed(&case.flags(), probe)
            .arg("probe")
            .args(&files)
            .run();
        let explained = home
            .bellglass(&["explain", "--json"])
            .args(&case.flags)
            .args(&files)
            .run();
        prop_assert_eq!(real.code, explained.code, "{:#?} {:#?}", real, explained);
        if real.code == 125 {
            return Ok(false);
        }
        prop_assert_eq!(real.ok().lines().count(), files.len());
        let explained = explained.json();
        for (index, access) in real.stdout.lines().enumerate() {
            let answer = &explained["paths"][index];
            prop_assert!(
                answer["access"] == access,
                "{:?} is {}, but explain says {}",
                files[index],
                access,
                answer
            );
        }
        Ok(true)
    });
}
