//! What a command leaves in a git directory must not act outside later, and ordinary work must draw no warning.

use super::git::{PROTECT, repository};
use crate::support::*;

/// Each is what a command plants, what the user does next, and the file that this then writes.
const PLANTS: &[(&str, &str, &str)] = &[
    (
        "ln -sf ../../written .git/COMMIT_EDITMSG; chmod 300 .git",
        "git commit --allow-empty -m x",
        "../written",
    ),
    (
        "rename XX/written ../written",
        "git restore . || git checkout-index -af",
        "../written",
    ),
    (
        "rename XXXX/hooks/post-checkout .git/hooks/post-checkout",
        "git checkout-index -af",
        ".git/hooks/post-checkout",
    ),
    (
        "git update-index --add --cacheinfo 100644,$(git rev-parse :sub/file),$(printf 'A/%.0s' $(seq 2500))x; \
         rename XX/written ../written",
        "git checkout-index -f ../written || git ls-files -z | grep -z written | xargs -0 touch",
        "../written",
    ),
    (
        "ln -sf ../../written .git/COMMIT_EDITMSG",
        "git commit --allow-empty -m x",
        "../written",
    ),
    (
        "ln -sf ../../../../../written .git/logs/refs/heads/main",
        "git commit --allow-empty -m x",
        "../written",
    ),
    (
        "rm -r .git/logs; ln -s ../.. .git/logs",
        "git commit --allow-empty -m x",
        "../HEAD",
    ),
    (
        "mkdir .git/stage; ln -s ../../../written .git/stage/HEAD; rm -r .git/logs; mv .git/stage .git/logs",
        "git commit --allow-empty -m x",
        "../written",
    ),
    (
        "echo 'ref: commondir' > .git/refs/heads/main",
        "git commit --allow-empty -m x",
        ".git/commondir",
    ),
];
/// Gives a tracked file a name of the same length that git would refuse.
const RENAME: &str = r#"rename() {
    git update-index --add --cacheinfo 100755,$(git rev-parse :sub/file),$1
    git rm -q --cached sub/file
    rm -f .git/index.tmp; LC_ALL=C sed -i "s,$1,$2," .git/index
}"#;

#[test]
fn what_would_write_elsewhere_is_set_aside() {
    for (plant, later, written) in PLANTS {
        println!("{plant}");
        let plant = format!("{RENAME}; {plant}");
        let (Some(control), Some(home)) = (repository(), repository()) else {
            return;
        };
        control.inside(&plant).ok();
        control.outside(later);
        assert!(
            control.exists(written),
            "the plant must work without the audit"
        );

        home.inside_with(PROTECT, &plant)
            .said(&["not what git makes", "renamed"])
            .ok();
        home.outside(later);
        assert!(!home.exists(written));
    }
}

#[test]
fn files_that_redirect_git_or_cannot_be_parsed_are_set_aside() {
    for (plant, path) in [
        ("echo /elsewhere >", "objects/info/alternates"),
        ("mkdir -p .git/remotes; echo 'URL: x' >", "remotes/origin"),
        (r"printf '%040d\t../x\0' 0 >", "MERGE_RR"),
        (
            "mkdir .git/rebase-apply; echo \"'--build-fake-ancestor=../x'\" >",
            "rebase-apply/apply-opt",
        ),
        ("mkfifo", "FETCH_HEAD"),
        ("echo garbage >", "index"),
        ("chmod 0", "index"),
    ] {
        let Some(home) = repository() else { return };
        home.inside_with(PROTECT, &format!("{plant} .git/{path}"))
            .said(&[path, "renamed"]);
        assert!(!home.exists(format!(".git/{path}")), "{path}");
    }
}

#[test]
fn ordinary_git_work_draws_no_warning_and_other_tools_files_stay() {
    let Some(home) = repository() else { return };
    home.outside("git config rerere.enabled true; git config core.untrackedCache true; ln -s ../../mine .git/info/attributes").ok();
    wait_until("the user's own symlink is old", || {
        home.inside_with(PROTECT, "true").stderr.is_empty()
    });
    for work in [
        "echo two > sub/file; git commit -qam two; git tag v1; git checkout -qb side HEAD~; echo side > sub/file",
        "git stash -q; git stash pop -q; git commit -qam side; git merge main || true",
        "echo both > sub/file; git commit -qam merged; git update-index --split-index; git status",
        "git update-index --no-split-index --index-version 4; git gc -q; git commit-graph write",
        "git format-patch -1 --stdout v1 > /tmp/patch; git am -p1 --whitespace=fix /tmp/patch || true",
        "git am --abort; git bisect start HEAD main~; git bisect reset; git notes add -m note",
        "git worktree add -q tree main; git -C tree commit -q --allow-empty -m three",
        "git clone -q . vendor/copy; git init -q --bare vendor/bare; git -C vendor/copy submodule -q add $PWD lib",
        "git init -q --object-format=sha256 new; cd new; touch a; git add a; git commit -qm a; git remote add origin git@example.com:a/b",
        "mkdir -p .git/lfs/objects/ab .git/annex; echo only copy > .git/lfs/objects/ab/cd; echo > .git/tool.state",
    ] {
        let ran = home.inside_with(PROTECT, &format!("set -e; {work}"));
        ran.ok();
        assert_eq!(ran.messages(), [""; 0], "{work}");
    }
    assert_eq!(home.read(".git/lfs/objects/ab/cd"), "only copy\n");
    assert!(home.exists(".git/info/attributes"));
}

#[test]
fn scripts_that_the_config_names_in_any_way_are_read_only() {
    let Some(home) = repository() else { return };
    let home = home
        .with_env("GIT_CONFIG_COUNT", "1")
        .with_env("GIT_CONFIG_KEY_0", "core.hooksPath")
        .with_env("GIT_CONFIG_VALUE_0", "counted")
        .with_env("GIT_CONFIG_PARAMETERS", "'core.hooksPath'='passed'");
    home.write(
        "~/.config/git/config",
        "[core]\nhooksPath = :(optional)hk\nfsmonitor = tools/watch --all\n\
         [hook \"lint\"]\ncommand = sh tools/lint sub/file\n[filter \"a\"]\nclean = ./clean %f\n",
    );
    for file in [
        "hk/a",
        "counted/a",
        "passed/a",
        "tools/watch",
        "tools/lint",
        "clean",
    ] {
        home.write(file, "");
        home.assert_denied(PROTECT, &format!("echo >> {file}"), READ_ONLY);
    }
    home.inside_with(PROTECT, "echo >> sub/file").quiet();
}

#[test]
fn a_hidden_file_is_not_staged_as_deleted_from_a_threaded_split_index() {
    let Some(home) = repository() else { return };
    home.write(".env", CANARY);
    home.outside("git config index.threads 4; git add .env; git commit -qm env; git update-index --split-index; touch a; git add a").ok();
    let flags = [PROTECT, &["--hide", ".env"]].concat();
    assert_eq!(
        home.inside_with(&flags, "git add -A; git status --short")
            .quiet(),
        "A  a\n"
    );
}

#[test]
fn a_filter_in_a_virtual_environment_stops_no_launch() {
    let Some(home) = repository() else { return };
    home.outside("git config filter.a.clean \"$PWD/.venv/bin/python -m strip\"")
        .ok();
    for script in [
        "mkdir -p .venv/bin; ln -s /bin/cat .venv/bin/python",
        ".venv/bin/python </dev/null",
    ] {
        home.inside_with(PROTECT, script).quiet();
    }
}

#[test]
fn a_worktree_that_names_another_directory_is_reported() {
    let Some(home) = repository() else { return };
    let plant = format!(
        "git worktree add -q tree; echo {}/.git > .git/worktrees/tree/gitdir",
        text(&home.mkdir("../other"))
    );
    home.inside_with(PROTECT, &plant)
        .said(&["worktrees/tree/gitdir"]);
}

#[test]
fn a_tracked_store_that_a_variable_names_is_not_staged_as_empty() {
    let Some(home) = repository() else { return };
    let store = home.path("sub/file");
    let home = home.with_env("KUBECONFIG", store);
    assert_eq!(
        home.inside("grep one sub/file; git add -A; git status --short")
            .quiet(),
        ""
    );
}
