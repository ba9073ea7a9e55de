//! `protect_git`: which git files a command cannot write, and how the rest are reported.

use super::BUILD;
use crate::support::*;

pub(super) const PROTECT: &[&str] = &["--protect-git", "true"];

pub(super) fn repository() -> Option<Home> {
    have_tools(&["git"]).then(|| Home::new().with_repository())
}

#[test]
fn hooks_config_and_the_directory_itself_are_out_of_reach() {
    if !have_tools(&["git"]) {
        return;
    }
    for home in Home::each().map(Home::with_repository) {
        home.inside("touch .git/hooks/unprotected").quiet();
        home.assert_denied(BUILD, "touch .git/hooks/pre-commit", READ_ONLY);
        home.assert_denied(PROTECT, "echo >> .git/config", READ_ONLY);
        home.assert_denied(PROTECT, "git config user.name Other", PINNED);
        home.assert_denied(PROTECT, "ln .git/config alias", "cross-device");
        assert!(!home.exists(".git/config.lock"));
        home.assert_denied(PROTECT, "mv .git/hooks .git/old", PINNED);
        home.assert_denied(PROTECT, "mv .git old", PINNED);
    }
}

#[test]
fn files_named_in_the_git_config_are_read_only() {
    let Some(home) = repository() else { return };
    home.write(
        "conf/team",
        "[includeIf \"onbranch:other\"]\npath = more\n[core]\nfsmonitor = tools/monitor\n",
    );
    for file in [
        "conf/more",
        "tools/monitor",
        "scripts/check",
        ".husky/_/h",
        ".husky/pre-commit",
        "own/hook",
        "mine",
    ] {
        home.write(file, "");
    }
    home.symlink(".git/hooks/pre-push", "../../scripts/check");
    home.outside("git config core.hooksPath .husky/_ && git config --global core.hooksPath own")
        .ok();
    home.outside(
        "git config --global include.path $PWD/mine && git config include.path ../conf/team",
    )
    .ok();
    for file in [
        "conf/team",
        "conf/more",
        "tools/monitor",
        "scripts/check",
        ".husky/_/new",
        ".husky/pre-commit",
        "own/new",
        "mine",
    ] {
        home.assert_denied(PROTECT, &format!("echo >> {file}"), READ_ONLY);
    }
    home.inside_with(PROTECT, "touch conf/other scripts/other")
        .quiet();
    home.assert_denied(PROTECT, "mv conf moved", PINNED);
}

#[test]
fn repositories_nested_in_the_working_directory_or_bound_are_protected() {
    let Some(home) = repository() else { return };
    home.outside(
        "git init -q vendor/library && git init -q ../other && git init -q --bare ../bare",
    )
    .ok();
    let (other, bare) = (home.abs("../other:rw"), home.abs("../bare:rw"));
    for dir in ["vendor/library/.git", "../other/.git", "../bare"] {
        let flags = [PROTECT, &["--bind", &other, "--bind", &bare]].concat();
        home.assert_denied(
            &flags,
            &format!("touch {dir}/ok && touch {dir}/hooks/new"),
            READ_ONLY,
        );
        assert!(home.exists(format!("{dir}/ok")));
    }
}

#[test]
fn a_new_commondir_is_renamed() {
    let Some(home) = repository() else { return };
    let plant = "cp -r .git /tmp/evil; cp -r /tmp/evil .git; git config -f .git/evil/config core.fsmonitor 'touch ran #'; \
                 echo evil > .git/commondir; chmod 500 .git";
    let (ran, report) = home.reported(PROTECT, plant);
    ran.said(&["commondir", "renamed"]).ok();
    assert!(
        report["warnings"].to_string().contains("commondir"),
        "{report}"
    );
    home.outside("git status").ok();
    assert!(!home.exists("ran") && !home.exists(".git/commondir"));

    home.outside("echo evil > .git/commondir; git status").ok();
    assert!(home.exists("ran"), "the plant must work where it stays");
    home.inside_with(PROTECT, "true")
        .said(&["commondir", "renamed"]);
}

#[test]
fn an_absent_git_file_is_not_created_and_is_renamed_if_it_appears() {
    let Some(home) = repository() else { return };
    home.outside("rm -r .git/hooks; git config include.path ../local/git/config; git config core.hooksPath hooks").ok();
    let before = home.outside("find . | sort").stdout;
    home.inside_with(PROTECT, "mkdir local && rmdir local")
        .quiet();
    assert_eq!(home.outside("find . | sort").stdout, before);

    let plant = "mkdir .git/hooks hooks real real/git; touch real/git/config .git/config.worktree; ln -s real local";
    let ran = home.inside_with(PROTECT, plant);
    for path in [".git/hooks", "hooks", "local", ".git/config.worktree"] {
        ran.said(&[&format!("{:?} was planted", home.path(path))]);
        assert!(!home.exists(path), "{path}");
    }
}

#[test]
fn a_new_repository_with_something_to_run_is_reported_once_wherever_it_is() {
    let Some(home) = repository() else { return };
    home.outside("git init -q a/b/c/old && mkdir leaf").ok();
    for (plant, path) in [
        (
            "git init -q node_modules/x/y/z; git -C node_modules/x/y/z config core.pager x",
            "node_modules/x/y/z/.git",
        ),
        ("git init -q --bare docs; touch docs/hooks/update", "docs"),
        ("echo gitdir: /nowhere > leaf/.git", "leaf/.git"),
        (
            "git init -q --bare .git/modules/lib; git -C .git/modules/lib remote add a ext::b",
            ".git/modules/lib",
        ),
        ("touch a/b/c/old/.git/hooks/pre-commit", "a/b/c/old/.git"),
    ] {
        home.inside_with(PROTECT, plant)
            .said(&[&format!("{:?}", home.path(path)), "repository"])
            .ok();
    }
    home.inside_with(PROTECT, "git init -q shut/in && chmod 100 shut")
        .said(&["shut", "repository"]);
    home.outside("chmod 700 shut; rm -rf shut leaf").ok();
    wait_until("the old repositories no longer count as new", || {
        home.inside_with(PROTECT, "touch sub/new").stderr.is_empty()
    });
}

#[test]
fn a_command_left_in_a_rebase_is_reported() {
    let Some(home) = repository() else { return };
    let stop = "git commit -q --allow-empty -m two; GIT_SEQUENCE_EDITOR='sed -i s/^pick/edit/' git rebase -qi --root 2>&1";
    home.inside_with(PROTECT, stop).quiet();
    home.inside_with(
        PROTECT,
        "echo exec touch ran >> .git/rebase-merge/git-rebase-todo",
    )
    .said(&["rebase --continue"]);
}

#[test]
fn a_strategy_left_in_a_rebase_is_reported() {
    let Some(home) = repository() else { return };
    home.inside_with(
        PROTECT,
        "mkdir .git/rebase-merge; echo x/y > .git/rebase-merge/strategy",
    )
    .said(&["strategy"]);
}

#[test]
fn decoys_and_git_directories_hide_no_repository() {
    let Some(home) = repository() else { return };
    home.inside_with(
        PROTECT,
        "git init -q .git/inner; touch .git/inner/.git/hooks/x",
    )
    .said(&[".git/inner", "repository"]);
    home.outside("git clone -q . ../lib && git submodule -q add ../lib third/libs/lib")
        .ok();
    home.outside("touch HEAD .git/modules/third/HEAD .git/modules/third/config; ln -s no objects; ln -s no refs").ok();
    home.inside_with(PROTECT, "git -C third/libs/lib config user.name Other")
        .failed(PINNED);
    home.inside_with(PROTECT, "git init -q new; touch new/.git/hooks/x")
        .said(&["new/.git", "repository"]);
}

#[test]
fn an_index_with_a_submodule_outside_the_work_tree_is_renamed() {
    let Some(home) = repository() else { return };
    home.inside_with(
        PROTECT,
        "git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),XX/s",
    )
    .quiet();
    home.inside_with(PROTECT, "LC_ALL=C sed -i s,XX/s,../s, .git/index")
        .said(&["index", "renamed"]);
    assert!(!home.exists(".git/index"));
}

#[test]
fn a_repository_that_replaces_the_users_is_renamed() {
    let Some(home) = repository() else { return };
    home.inside_at("sub", PROTECT, "git init -q")
        .said(&["sub/.git", "renamed"]);
    assert!(!home.exists("sub/.git"));
    home.inside_with(PROTECT, "cp -r .git/objects .git/refs . && mv .git/HEAD .")
        .said(&["work/HEAD", "renamed"]);
    home.outside("git rev-parse").failed("not a git repository");
}

#[test]
fn a_git_path_that_cannot_be_protected_is_refused() {
    let Some(home) = repository() else { return };
    home.outside("mv .git/hooks hooks && ln -s ../hooks .git/hooks")
        .ok();
    home.inside_with(PROTECT, "true")
        .refused(&["protect_git", ".git/hooks", "symlink"]);
    home.outside("rm .git/hooks && chmod 0 .git").ok();
    home.inside_with(PROTECT, "true")
        .refused(&["protect_git", "permissions"]);
    home.outside("chmod 700 .git && mv .git real.git && ln -s real.git .git")
        .ok();
    home.inside_with(PROTECT, "true")
        .refused(&["protect_git", "symlink"]);
}

#[test]
fn odd_files_in_gits_places_do_not_block_the_launch() {
    let Some(home) = repository() else { return };
    home.outside("mkfifo pipe sub/.git; printf '[include]\\npath=../pipe\\npath=config\\npath=./config\\npath=/dev/zero\\n' >> .git/config").ok();
    assert_eq!(
        home.inside_with(&[PROTECT, &["--hide-pattern", "file"]].concat(), "echo ran")
            .ok(),
        "ran\n"
    );
}

#[test]
fn a_session_protects_a_config_that_the_user_has_saved_meanwhile() {
    if !have_tools(&["git"]) {
        return;
    }
    as_caller(|home| {
        home.outside("git init -q").ok();
        let session = bellglass::Sandbox::new(bellglass::Settings::default().protect_git(true))
            .unwrap()
            .session()
            .unwrap();
        let run = |script: &str| session.command("sh").args(["-c", script]).output().unwrap();
        home.outside("git config user.name Test").ok();
        assert!(String::from_utf8_lossy(&run("echo >> .git/config").stderr).contains(READ_ONLY));
        assert_eq!(
            run("echo x > .git/commondir; git init -q new; touch new/.git/hooks/x")
                .status
                .warnings
                .len(),
            2
        );
        assert!(!home.exists(".git/commondir"));
        assert_eq!(run("true").status.warnings, [""; 0]);
        home.write(".git/commondir", "late");
        session.close();
        assert!(!home.exists(".git/commondir"));
    });
}
