//! Real work in a draft, and what is held back of it.

use super::DRAFT;
use crate::support::*;

fn repository() -> Option<Home> {
    let home = have_tools(&["git"]).then(Home::new)?.with_files();
    home.write(
        "~/.gitconfig",
        "[user]\nname = T\nemail = t@example.com\n[init]\ndefaultBranch = main\n",
    );
    home.write(".gitignore", "/out\n");
    home.outside("git init -q; git add -A; git commit -qm one")
        .ok();
    Some(home)
}

fn held_back(home: &Home) -> Vec<String> {
    let changes = home.call("draft diff d --json").json();
    let held = changes["changes"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|change| !change["held_back"].is_null());
    held.map(|change| change["path"].as_str().unwrap().into())
        .collect()
}

#[test]
fn ordinary_work_is_applied_whole() {
    let Some(home) = repository() else { return };
    let work = "set -e; git checkout -qb side; git mv dir lib; git commit -qm two; git checkout -q main; echo x >> a
        git commit -qam three; git rebase -q main side; git remote add origin https://example.com/r; git gc -q
        git worktree add -q out/tree main; git init -q nested; mkdir node_modules; touch node_modules/1 node_modules/2";
    home.inside_with(&[DRAFT, &["--preset", "build"]].concat(), work)
        .quiet();
    assert_eq!(held_back(&home), [""; 0]);
    let stat = home.call("draft diff d --stat").stdout;
    for line in [
        "# .git/: ",
        "# node_modules/: 2 added",
        "# out/: ",
        "added     lib/deep/d",
    ] {
        assert!(stat.contains(line) && !stat.contains("objects"), "{stat}");
    }
    home.call("draft apply d").ok();
    let state = "git fsck --no-dangling --no-progress; git log --format=%s; git remote; git status --porcelain -uno";
    assert_eq!(home.outside(state).quiet(), "two\nthree\none\norigin\n");
}

#[test]
fn what_git_would_run_is_held_back_and_harmless_settings_are_not() {
    let Some(home) = repository() else { return };
    home.outside("git config core.hooksPath hooks").ok();
    let plant = "set -e; git remote add origin https://example.com/r; git config core.fsmonitor 'touch ../ran'
        git config core.hooksPath other; mkdir hooks bare bare/objects bare/refs; echo x > hooks/pre-commit
        echo x > .git/hooks/post-merge; echo ../bare > .git/commondir; echo 'gitdir: ../bare' > dir/.git
        echo 'ref: refs/heads/x' > bare/HEAD; printf '[core]\\npager = x\\n' > bare/config; cp /bin/true tool; chmod 4755 tool";
    home.inside_with(DRAFT, plant).quiet();
    let expected = [
        ".git/commondir",
        ".git/config",
        ".git/hooks/post-merge",
        "bare/config",
        "dir/.git",
        "hooks/pre-commit",
        "tool",
    ];
    assert_eq!(held_back(&home), expected);
    home.call("draft apply d")
        .said(&["held back", "post-merge"])
        .ok();
    let state = "git status >/dev/null; git remote; git config core.hooksPath; stat -c %a tool; ls hooks; ! test -e ../ran";
    assert_eq!(home.outside(state).quiet(), "origin\nhooks\n755\n");
    assert_eq!(held_back(&home), expected);
    home.call("draft apply d --force").ok();
    assert_eq!(
        home.outside("stat -c %a tool; ls hooks").ok(),
        "4755\npre-commit\n"
    );
}

#[test]
fn a_commit_on_the_host_conflicts_with_any_change_in_git() {
    let Some(home) = repository() else { return };
    home.inside_with(DRAFT, "git tag inside").quiet();
    home.outside("git commit -qm two --allow-empty").ok();
    home.call("draft apply d").failed("refs/heads/main");
}

#[test]
fn undo_brings_back_a_removed_repository_and_only_protect_git_holds_back() {
    let Some(home) = repository() else { return };
    let (before, build) = (home.tree("."), ["--undoable", "--preset", "build"]);
    home.inside_with(&build, "rm -rf .git ./* .gitignore")
        .quiet();
    assert_eq!(home.outside("ls -A").ok(), "");
    home.call("undo").ok();
    assert_eq!(home.tree("."), before);

    home.inside_with(&build, "touch .git/hooks/pre-push")
        .said(&["held back", "pre-push"])
        .ok();
    assert!(!home.exists(".git/hooks/pre-push"));
    home.inside_with(&["--undoable"], "touch .git/hooks/pre-push")
        .quiet();
    assert!(home.exists(".git/hooks/pre-push"));
}

#[test]
fn a_git_directory_outside_the_draft_is_read_only() {
    let Some(home) = repository() else { return };
    let flags = [
        DRAFT,
        &["--preset", "build", "--workdir", "dir", "--chdir", "dir"],
    ]
    .concat();
    home.inside_with(&flags, "git tag inside").failed(READ_ONLY);
}

#[test]
fn a_refreshed_index_is_no_change_and_a_staged_file_is() {
    let Some(home) = repository() else { return };
    let refresh = |time| format!("touch -d @{time} b; git status -s >/dev/null");
    home.inside_with(DRAFT, &refresh(1)).quiet();
    assert_eq!(
        home.call("draft diff d --json").json()["changes"],
        serde_json::json!([])
    );
    home.inside_with(DRAFT, "echo x > a; git commit -qam two")
        .quiet();
    home.outside(&refresh(2)).ok();
    home.call("draft apply d").ok();
    home.outside(&refresh(3)).ok();
    home.call("undo").ok();
    assert_eq!(
        home.outside("git log --format=%s; git status -s").quiet(),
        "one\n"
    );

    home.inside_with(DRAFT, "echo x > a; git commit -qam two")
        .quiet();
    home.outside("git rm -q --cached b").ok();
    home.call("draft apply d").failed(".git/index");
}

#[test]
fn an_undo_leaves_a_later_branch_its_commits() {
    let Some(home) = repository() else { return };
    home.inside_with(&["--undoable"], "echo x > a; git commit -qam two")
        .quiet();
    home.outside("git branch keep").ok();
    home.call("undo").failed("refs/heads/keep");
    home.call("undo --force").ok();
    let state = "git fsck --no-progress; git log --format=%s; git show keep:a";
    assert_eq!(home.outside(state).quiet(), "one\nx\n");
}

#[test]
fn work_on_the_host_that_a_draft_has_seen_or_that_changes_nothing_is_no_conflict() {
    let Some(home) = repository() else { return };
    home.inside_with(DRAFT, "touch b; git status -s").quiet();
    home.outside("echo x > a; git commit -qam two").ok();
    let script = "echo y > a; git commit -qam three; echo up; sleep 600";
    let running = home.sandboxed(DRAFT, script).start();
    running.wait_for("up");
    home.outside("touch -d @1 dir/c; git status -s").ok();
    running.signal(nix::sys::signal::Signal::SIGTERM);
    running.finish();
    home.call("draft apply d").ok();
    assert_eq!(
        home.outside("git log --format=%s").ok(),
        "three\ntwo\none\n"
    );
    home.outside("git config some.key value").ok();
    home.call("undo").ok();
}

#[test]
fn an_edit_stays_in_the_draft_after_the_host_has_tried_it_out() {
    let home = Home::new().with_files();
    home.inside_with(DRAFT, "echo work > a").quiet();
    for content in ["work\n", "a\n"] {
        home.write("a", content);
        assert_eq!(home.inside_with(DRAFT, "cat a").quiet(), "work\n");
    }
}
