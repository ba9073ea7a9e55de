//! Compares the parsers with real git, over generated files and repositories.

use std::fs;
use std::path::Path;
use std::process::{Command, Output};

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use super::{config_syntax, index, index_format};
use crate::host::Snapshot;

fn sh(dir: &Path, script: &str) -> Output {
    let mut command = Command::new("sh");
    command.args(["-ec", script]).current_dir(dir).env_clear();
    command.envs([
        ("PATH", "/usr/local/bin:/usr/bin:/bin"),
        ("GIT_CONFIG_NOSYSTEM", "1"),
    ]);
    command.env("HOME", dir).output().unwrap()
}

fn has_git() -> bool {
    let has_git = sh(Path::new("/"), "git --version").status.success();
    assert!(
        has_git || std::env::var_os("BELLGLASS_TEST_ALL").is_none(),
        "this host lacks git"
    );
    if !has_git {
        eprintln!("skipped: needs git");
    }
    has_git
}

#[test]
fn config_files_are_read_as_git_reads_them() {
    if !has_git() {
        return;
    }
    let header = r#"\[(core|Core|a\.B|hook "[a-cA\\". \]]{0,4}")\] ?"#;
    let entry = r#"[ \t]?(hooksPath|X-1|b)( ?= ?([a-c#; "=]|\\[n"\\]|\\\n){0,8})?"#;
    let text = format!(r"(\u{{feff}})?{header}\n(({header})?({entry}|[#;].{{0,3}}|)\r?\n){{0,5}}");
    let (dir, accepted) = (tempfile::tempdir().unwrap(), std::cell::Cell::new(0));
    let mut runner = TestRunner::new(Config {
        cases: 400,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    });
    let strategy = proptest::string::string_regex(&text).unwrap();
    let result = runner.run(&strategy, |text| {
        fs::write(dir.path().join("file"), &text).unwrap();
        let by_git = sh(dir.path(), "exec git config -z --list --file file");
        let entries: Result<Vec<_>, _> = config_syntax::entries(text.as_bytes()).collect();
        prop_assert_eq!(entries.is_ok(), by_git.status.success());
        if let Ok(entries) = entries {
            let mut listed = Vec::new();
            for entry in entries {
                listed.extend(entry.key);
                listed.extend(
                    entry
                        .value
                        .iter()
                        .flat_map(|value| [b"\n", &value[..]].concat()),
                );
                listed.push(0);
            }
            prop_assert_eq!(
                String::from_utf8_lossy(&listed),
                String::from_utf8_lossy(&by_git.stdout)
            );
            accepted.set(accepted.get() + 1);
        }
        Ok(())
    });
    result.unwrap();
    assert!(
        (100..400).contains(&accepted.get()),
        "{accepted:?} were valid"
    );
}

#[test]
fn indexes_are_read_as_git_reads_them() {
    if !has_git() {
        return;
    }
    let edit = "echo longer > d1/f1; git rm -q d2/f2; echo new > d0/new; git add -A; echo x > later; git add -N later";
    let layouts = [
        edit.to_owned(),
        format!("git config index.threads 4; git update-index --split-index; {edit}"),
        format!("git config core.untrackedCache true; {edit}; touch loose; git status"),
        "git sparse-checkout set --sparse-index d1".to_owned(),
        "git checkout -qb b; echo b > d1/f1; git commit -qam b; git checkout -q -; echo c > d1/f1; git commit -qam c; \
         git merge b || git add -A".to_owned(),
        "git update-index --add --cacheinfo 100644,$(git rev-parse :d1/f1),$(printf 'long/%.0s' $(seq 1000))x".to_owned(),
    ];
    for (format, hash_bytes) in [("sha1", 20), ("sha256", 32)] {
        for (version, layout) in
            (2..=4).flat_map(|version| layouts.iter().map(move |layout| (version, layout)))
        {
            let dir = tempfile::tempdir().unwrap();
            let script = format!(
                "{{ git init -q --object-format={format}; git config user.name a; git config user.email a@b
                for d in 0 1 2 3; do mkdir d$d; for f in 0 1 2 3 4 5; do echo $d $f > d$d/f$f; done; done
                ln -s d0 link; echo > 'é \"x'; chmod +x d3/f3
                git add -A; git update-index --index-version {version}; git commit -qm one; {layout}; }} >&2
                git ls-files -z --sparse --stage --debug"
            );
            let by_git = sh(dir.path(), &script);
            assert!(by_git.status.success(), "{by_git:?}");
            let git_dir = dir.path().canonicalize().unwrap().join(".git");
            let case = format!("{format} v{version}: {layout}");
            let checked =
                index_format::check(&fs::read(git_dir.join("index")).unwrap(), hash_bytes);
            assert_eq!(
                checked.map(|shared| shared.is_some()),
                Ok(layout.contains("split")),
                "{case}"
            );
            let mut ours: Vec<_> =
                index::read(&Snapshot::default(), &git_dir, hash_bytes, |_| true)
                    .unwrap()
                    .iter()
                    .map(|entry| {
                        format!(
                            "{:o} {} {}:{} {}",
                            entry.mode,
                            entry.path.display(),
                            entry.modified.as_secs(),
                            entry.modified.subsec_nanos(),
                            entry.size
                        )
                    })
                    .collect();
            ours.sort();
            assert_eq!(
                ours,
                listed(&String::from_utf8(by_git.stdout).unwrap()),
                "{case}"
            );
        }
    }
}

/// The mode, path, time and size of each file in what `git ls-files -z --stage --debug` prints.
fn listed(text: &str) -> Vec<String> {
    let lines: Vec<_> = text.split(['\0', '\n']).collect();
    let files = lines
        .chunks_exact(6)
        .filter(|entry| !entry[0].ends_with('/'));
    let mut listed: Vec<_> = files
        .map(|entry| {
            let word = |line: usize, index| entry[line].split_whitespace().nth(index).unwrap();
            let path = entry[0].split_once('\t').unwrap().1;
            format!("{} {path} {} {}", word(0, 0), word(2, 1), word(5, 1))
        })
        .collect();
    listed.sort();
    listed
}
