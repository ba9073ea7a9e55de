//! `hide_patterns`, and how hidden files look to git.

use super::BUILD;
use crate::support::*;

const PATTERNS: &[&str] = &[
    "--hide-pattern",
    ".env*",
    "--hide-pattern",
    "*.pem",
    "--hide-pattern",
    "secrets/",
];
const ODD: &str = "sub/a \"b\" [1]*\\ é.pem";

#[test]
fn matches_are_unreadable_and_cannot_be_replaced() {
    for home in Home::each() {
        for file in [
            ".env",
            ".env.local",
            "a/b/key.pem",
            "a/secrets/x",
            ".env.example",
            "top",
            "a/top",
            "b/secrets",
        ] {
            home.write(file, CANARY);
        }
        let flags = [
            PATTERNS,
            &["--hide-pattern", "!.env.example", "--hide-pattern", "./top"],
        ]
        .concat();
        assert_eq!(
            home.inside_with(&flags, "grep -rl canary . | sort").quiet(),
            "./.env.example\n./a/top\n./b/secrets\n"
        );
        home.assert_denied(&flags, "echo x >> .env", "cannot create");
        home.assert_denied(&flags, "touch new && mv new .env.local", "busy");
        let verdict = home
            .bellglass(&[&["explain", "--json", "a/b/key.pem"], PATTERNS].concat())
            .run()
            .json();
        assert_eq!(verdict["paths"][0]["access"], "hidden");
        home.assert_denied(&flags, "mv a moved", "busy");
    }
}

#[test]
fn a_closed_directory_or_a_link_does_not_get_a_file_past_the_search() {
    let home = Home::new();
    home.write("shut/.env", CANARY);
    home.inside_with(PATTERNS, "chmod 100 shut").quiet();
    home.assert_denied(PATTERNS, "chmod 700 shut; cat shut/.env", "No such file");

    home.write("../common/variables", CANARY);
    home.symlink(".env", "../common/variables");
    home.symlink("planted.pem", "/usr");
    assert_eq!(home.outside("cat .env").ok(), CANARY);
    assert_eq!(
        home.inside_with(PATTERNS, "cat .env ../common/variables")
            .said(&["symlink", "variables"])
            .ok(),
        ""
    );
}

#[test]
fn bad_patterns_and_too_many_matches_are_refused() {
    let home = Home::new();
    home.inside_with(&["--hide-pattern", "[z-a]"], "true")
        .refused(&["hide_patterns", "[z-a]"]);
    home.inside_with(&["--hide-pattern", "#x"], "true")
        .refused(&["hide_patterns", "comment"]);
    home.outside("seq -f %g.pem 10001 | xargs touch").ok();
    home.inside_with(PATTERNS, "true").refused(&["10,000"]);
}

/// Secrets of every kind: committed, committed and since edited, and untracked.
fn repository_with_secrets(prepare: &str) -> Home {
    let home = Home::new().with_repository();
    home.outside(prepare).ok();
    for file in [".env", "sub/edited.pem", ODD, "secrets/deep/key"] {
        home.write(file, CANARY);
    }
    home.script("sub/run.pem", CANARY);
    home.symlink("secrets/link", "deep/key");
    home.outside("git add -A && git commit -qm secrets").ok();
    for file in [
        ".env.local",
        "sub/new\nline.pem",
        "secrets/new",
        "sub/secrets/new",
    ] {
        home.write(file, CANARY);
    }
    home.write("sub/edited.pem", format!("{CANARY} and more"));
    home
}

#[track_caller]
fn assert_git_sees_no_masks(home: &Home, dir: &str, flags: &[&str]) {
    let before = home.outside("git status --porcelain").stdout;
    assert!(
        before.contains(" M sub/edited.pem") && before.contains("?? .env.local"),
        "{before}"
    );
    let work = "set -e; cd $(git rev-parse --show-toplevel)/sub; cat edited.pem | tr -d '\\n'; git status --porcelain .
        echo more >> file; git stash -q -- .; git stash pop -q; git add -A .; git commit -qm work; git show --name-status --format=";
    assert_eq!(home.inside_at(dir, flags, work).quiet(), "M\tsub/file\n");
    assert_eq!(home.outside("git status --porcelain").stdout, before);
    assert_eq!(home.read("sub/edited.pem"), format!("{CANARY} and more"));
}

#[test]
fn git_never_records_a_hidden_file_as_emptied_deleted_or_new() {
    if !have_tools(&["git"]) {
        return;
    }
    let home = repository_with_secrets("true");
    for flags in [PATTERNS, &[BUILD, PATTERNS].concat()] {
        assert_git_sees_no_masks(&home, ".", flags);
        let all = "set -e; git status --porcelain; echo 1 >> sub/file; git stash -qu; git switch -qC side; echo 2 >> other
            git add -A; git commit -qam other; git rebase -qf main; git switch -q main; git diff --name-status main side";
        assert_eq!(home.inside_with(flags, all).quiet(), "A\tother\n");
    }
    assert_git_sees_no_masks(&home, "sub", &[BUILD, PATTERNS].concat());
    home.inside_with(
        &[
            "--hide",
            ".env",
            "--hide",
            "secrets",
            "--hide",
            ".env.local",
        ],
        "git add -A",
    )
    .quiet();
    assert_eq!(
        home.outside("git diff --cached --name-only -- .env .env.local secrets")
            .ok(),
        ""
    );
    assert_eq!(home.stores().len(), 0);
}

#[test]
fn neither_a_new_repository_nor_the_projects_own_filter_records_a_blank() {
    if !have_tools(&["git"]) {
        return;
    }
    let home = Home::new().with_repository();
    home.write("../fresh/.env", CANARY);
    assert_eq!(
        home.inside_at(
            "../fresh",
            PATTERNS,
            "git init -q; touch a; git add -A; git ls-files"
        )
        .quiet(),
        "a\n"
    );

    home.write(".env", CANARY);
    home.write(".gitattributes", ".env filter=crypt\n");
    home.outside("git config filter.crypt.clean cat && touch -d -1hour .env && git add -A")
        .ok();
    home.inside_with(PATTERNS, "git add -A").quiet();
    home.inside_with(PATTERNS, "git add --renormalize .env")
        .failed("Permission denied");
    assert_eq!(home.outside("git show :.env").ok(), CANARY);
}

#[test]
fn every_format_of_the_index_is_understood() {
    if !have_tools(&["git"]) {
        return;
    }
    for prepare in [
        "git update-index --index-version 4",
        "git config core.splitIndex true",
        "rm -rf .git && git init -q --object-format=sha256",
    ] {
        assert_git_sees_no_masks(&repository_with_secrets(prepare), ".", PATTERNS);
    }
}

#[test]
fn the_users_own_ignore_list_still_applies_unless_it_is_hidden() {
    if !have_tools(&["git"]) {
        return;
    }
    let home = Home::new().with_repository();
    home.write("~/.config/git/ignore", "*.swp");
    home.outside("touch .env a.swp b").ok();
    assert_eq!(
        home.inside_with(PATTERNS, "git status --porcelain").quiet(),
        "?? b\n"
    );
    home.outside("git config core.excludesFile '~/.ssh/id_ed25519'")
        .ok();
    let lists = home.inside_with(PATTERNS, "cat $(git config core.excludesFile)");
    assert!(
        lists.ok().contains(".env") && !lists.stdout.contains(CANARY),
        "{lists:#?}"
    );
}

#[test]
fn a_session_hides_later_matches_and_keeps_them_out_of_commits() {
    if !have_tools(&["git"]) {
        return;
    }
    as_caller(|home| {
        home.write("old.pem", CANARY);
        home.outside("git init -q && mkdir -p a/b && git add -A")
            .ok();
        let sandbox =
            bellglass::Sandbox::new(bellglass::Settings::default().hide_pattern("*.pem")).unwrap();
        let session = sandbox.session().unwrap();
        let run = |script: &str| session.command("sh").args(["-c", script]).output().unwrap();
        assert!(run("true").status.success());
        home.write("a/b/new.pem", CANARY);
        std::fs::rename(home.write("saved", CANARY), home.path("old.pem")).unwrap();
        let output = run("grep -r canary --include=*.pem .; git add -A && git ls-files");
        assert_eq!(
            String::from_utf8_lossy(&output.stdout),
            "old.pem\n",
            "{output:?}"
        );
        assert_eq!(home.outside("git show :old.pem").ok(), CANARY);
    });
}

/// Git would match nothing here, so a matcher that follows git would show these files.
#[test]
fn braces_in_a_pattern_list_alternatives() {
    let home = Home::new();
    home.outside("echo pem > a.pem; echo key > a.key; echo text > a.txt")
        .quiet();
    let script = "cat a.pem a.key a.txt";
    assert_eq!(home.inside_with(&[], script).ok(), "pem\nkey\ntext\n");
    assert_eq!(
        home.inside_with(&["--hide-pattern", "*.{pem,key}"], script)
            .ok(),
        "text\n"
    );
}
