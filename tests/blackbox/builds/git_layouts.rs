//! `protect_git`: git works wherever its directory lies, and a forged pointer to one grants no access.

use super::BUILD;
use crate::support::*;

/// Runs in a directory that holds the tracked `file`.
const DAILY_WORK: &str = "set -e; start=$(git branch --show-current)
    git switch -qc topic-$start; echo topic > topic; git add topic; git commit -qm topic
    git switch -q $start; echo two >> file; git stash -q; git stash pop -q; git commit -qam two
    git rebase -q $start topic-$start; git switch -q $start; git merge -q --no-ff -m merged topic-$start
    git tag done-$start; git gc -q; git status --porcelain";

#[track_caller]
fn assert_git_works(home: &Home, dir: &str) {
    assert_eq!(home.inside_at(dir, BUILD, DAILY_WORK).quiet(), "");
    let log = home.outside(&format!(
        "cd {dir} && git fsck --no-dangling && git log -1 --format=%s"
    ));
    assert_eq!(log.ok(), "merged\n");
    for file in ["config", "hooks/post-commit"] {
        home.inside_at(
            dir,
            BUILD,
            &format!("echo >> $(git rev-parse --git-path {file})"),
        )
        .failed(READ_ONLY);
    }
}

#[test]
fn git_works_from_a_subdirectory() {
    if !have_tools(&["git"]) {
        return;
    }
    let in_tmp = Home::under("/tmp".as_ref(), User::Ordinary);
    for home in Home::each().chain([in_tmp]).map(Home::with_repository) {
        home.outside("echo top > top && git add top && git commit -qm top")
            .ok();
        home.inside_at("sub", &[], "git commit --allow-empty -m no")
            .failed("fatal");
        home.inside_at(
            "sub",
            &[BUILD, &["--profile", "restricted"]].concat(),
            "git tag no",
        )
        .failed(READ_ONLY);
        assert_git_works(&home, "sub");
        home.inside_at("sub", BUILD, "echo >> ../top")
            .failed(READ_ONLY);
    }
}

#[test]
fn git_works_in_a_linked_worktree() {
    if !have_tools(&["git"]) {
        return;
    }
    let home = Home::new().with_repository();
    home.outside(
        "echo one > file && git add file && git commit -qm file && git worktree add -q ../linked",
    )
    .ok();
    assert_git_works(&home, "../linked");
    assert_git_works(&home, ".");
    for file in [
        ".git",
        "../work/.git/worktrees/linked/commondir",
        "../work/.git/worktrees/linked/gitdir",
        "../work/file",
    ] {
        home.inside_at("../linked", BUILD, &format!("echo >> {file}"))
            .failed(READ_ONLY);
    }
    home.inside_with(BUILD, "echo >> .git/worktrees/linked/commondir")
        .failed(READ_ONLY);

    home.outside("git clone -q --bare . ../all.git && cd ../all.git && git worktree add -q a && git worktree add -q b")
        .ok();
    assert_git_works(&home, "../all.git/a/sub");
    home.inside_at("../all.git/a", BUILD, "touch new && touch ../b/new")
        .failed(READ_ONLY);
    assert!(home.exists("../all.git/a/new"));
}

#[test]
fn git_works_with_submodules() {
    if !have_tools(&["git"]) {
        return;
    }
    let home = Home::new().with_repository();
    home.outside(
        "git clone -q . ../lib && git submodule -q add ../lib a/b/c/lib && git commit -qm lib",
    )
    .ok();
    assert_git_works(&home, "a/b/c/lib/sub");
    let both = "git -C a/b/c/lib commit -q --allow-empty -m inner && git commit -qam outer && git status --porcelain";
    assert_eq!(home.inside_with(BUILD, both).quiet(), "");
    for file in [
        "a/b/c/lib/.git",
        ".git/modules/a/b/c/lib/config",
        ".git/modules/a/b/c/lib/hooks/new",
    ] {
        home.inside_with(BUILD, &format!("echo >> {file}"))
            .failed(READ_ONLY);
    }
    home.inside_with(BUILD, "mv a/b moved").failed("busy");
}

#[test]
fn a_forged_git_pointer_grants_no_access() {
    if !have_tools(&["git"]) {
        return;
    }
    let home = Home::new().with_repository();
    home.outside("git worktree add -q ../linked").ok();
    let victim = home.abs(".git");
    for plant in [
        format!("echo gitdir: {victim} > .git"),
        format!("echo gitdir: {victim}/worktrees/linked > .git"),
        format!("git init -q && echo {victim} > .git/commondir"),
        format!(
            "mkdir -p x/objects x/worktrees/w; cd x/worktrees/w; echo {victim} > commondir; echo ../../../.git > gitdir; echo gitdir: x/worktrees/w > ../../../.git"
        ),
        format!("ln -s {victim} .git"),
    ] {
        home.outside(&format!(
            "rm -rf ../planted; mkdir -p ../planted/sub; cd ../planted; {plant}"
        ))
        .ok();
        for dir in ["../planted/sub", "../planted"] {
            let ran = home.inside_at(dir, BUILD, &format!("touch {victim}/opened"));
            assert!(
                ran.stderr.contains(READ_ONLY) || ran.code == 125,
                "{plant}: {ran:#?}"
            );
        }
    }
    home.write("../pointing/.git", format!("gitdir: {victim}"));
    home.inside_at("../pointing", BUILD, "true")
        .said(&["not made writable", "binds"]);
}

#[test]
fn a_repository_of_home_or_of_another_user_is_not_opened() {
    if !have_tools(&["git"]) {
        return;
    }
    let home = Home::new().with_state();
    home.outside("git init -q ~ && git init -q .. && mkdir ~/project")
        .ok();
    home.inside_at("~/project", BUILD, "touch ~/.git/opened")
        .failed("No such file");
    home.inside_with(BUILD, "touch ../.git/opened")
        .failed(READ_ONLY);
    if have_root() {
        home.outside("git init -q && mkdir sub && chmod 777 .git")
            .ok();
        std::os::unix::fs::chown(home.path(".git"), Some(4242), None).unwrap();
        home.inside_at("sub", BUILD, "touch ../.git/opened")
            .failed(READ_ONLY);
    }
}
