//! Drafts and undo.

mod crashes;
mod generated;
mod git;

use serde_json::json;

use crate::support::*;

const DRAFT: &[&str] = &["--draft", "d"];
const UNDOABLE: &[&str] = &["--undoable"];

impl Home {
    /// Each entry's type, mode, link target and content.
    fn tree(&self, dir: &str) -> String {
        let list = "find . -printf '%p %y %m %l\\n' | LC_ALL=C sort; find . -type f -readable -exec cksum {} + | LC_ALL=C sort";
        self.outside(&format!("cd {dir} && {{ {list}; }} | cat -v"))
            .quiet()
            .to_owned()
    }

    #[track_caller]
    fn call(&self, line: &str) -> Ran {
        self.bellglass(&Vec::from_iter(line.split(' '))).run()
    }

    fn with_files(self) -> Self {
        for name in ["a", "b", "dir/c", "dir/deep/d"] {
            self.write(name, format!("{name}\n"));
        }
        self
    }
}

#[test]
fn a_draft_keeps_changes_off_the_host_until_it_is_applied() {
    for home in Home::each().map(Home::with_files) {
        let before = home.tree(".");
        let (_, report) = home.reported(DRAFT, "echo more >> a; rm -r dir; : >> b");
        assert_eq!(
            report["changes"],
            json!({"added": 0, "modified": 1, "deleted": 2})
        );
        assert_eq!(
            home.inside_with(DRAFT, "cat a; ls; touch new").quiet(),
            "a\nmore\na\nb\n"
        );
        assert_eq!(home.tree("."), before);
        assert_eq!(
            home.call("draft list --json").json()["drafts"][0]["name"],
            "d"
        );
        assert_eq!(
            home.call("draft diff d --json a").json(),
            json!({"changes": [{"path": "a", "kind": "modified", "held_back": null}]})
        );
        home.assert_denied(&[], "ls ~/.local/state/bellglass/drafts", ABSENT);

        home.call("draft apply d new").ok();
        assert_eq!(home.outside("ls; cat a").ok(), "a\nb\ndir\nnew\na\n");
        home.write("new", "edited on the host");
        home.call("draft apply d").ok();
        assert_eq!(
            home.outside("ls -A; cat a new").ok(),
            "a\nb\nnew\na\nmore\nedited on the host"
        );
        assert_eq!(home.call("draft list").quiet(), "");
        assert_eq!(home.call("undo --list").ok().lines().count(), 2);

        home.call("undo").ok();
        home.call("undo").failed("\"new\"");
        home.call("undo --force").ok();
        assert_eq!(home.tree("."), before);
        home.call("undo").refused(&["nothing to undo"]);
    }
}

#[test]
fn what_the_host_changed_meanwhile_stops_the_whole_apply() {
    for (inside, outside, named) in [
        ("echo x > a", "echo y > a", "\"a\""),
        ("sed -i s/a/x/ a", "rm a", "\"a\""),
        ("echo x > new", "echo y > new", "\"new\""),
        (
            "mkdir new; echo x > new/f",
            "mkdir new; echo y > new/f",
            "new/f",
        ),
        ("mkdir new; echo x > new/d", "mv dir/deep new", "new/d"),
        (
            "rm -r dir/deep",
            "rm -r dir/deep; mv ../old dir/deep",
            "precious",
        ),
        ("rm -r dir", "touch dir/deep/later", "later"),
        (
            "echo x > dir/c",
            "mv dir ../moved; ln -s ../moved dir",
            "\"dir\"",
        ),
        (
            "echo x > a",
            "touch -r a ../time; echo z > a; touch -r ../time a",
            "\"a\"",
        ),
    ] {
        let home = Home::new().with_files();
        home.write("../old/precious", "");
        home.inside_with(DRAFT, &format!("{inside}; touch other"))
            .quiet();
        home.outside(outside).ok();
        home.inside_with(DRAFT, "true").quiet();
        let (before, ran) = (home.tree("."), home.call("draft apply d --force"));
        assert_eq!(
            (ran.said(&[named]).code, home.tree(".")),
            (1, before),
            "{outside}"
        );
        home.call("draft discard d").quiet();
    }
}

#[test]
fn what_the_host_changed_elsewhere_stays() {
    let home = Home::new().with_files();
    home.inside_with(DRAFT, "echo x > dir/c; : >> a").quiet();
    home.outside("echo y > dir/new; echo y > a").ok();
    assert_eq!(home.inside_with(DRAFT, "cat a").quiet(), "y\n");
    home.call("draft apply d").ok();
    assert_eq!(home.outside("cat dir/c dir/new a").ok(), "x\ny\ny\n");
}

#[test]
fn a_directory_that_the_host_closes_during_a_run_is_not_opened_again() {
    let home = Home::new().with_files();
    let running = home
        .sandboxed(DRAFT, "echo x > dir/c; echo up; sleep 600")
        .start();
    running.wait_for("up");
    home.outside("chmod 700 dir").ok();
    drop(running);
    home.call("draft apply d").failed("\"dir\"");
}

#[test]
fn hidden_and_protected_paths_hold_in_a_draft() {
    let home = Home::new().with_files();
    home.write("dir/.env", CANARY);
    let flags = [
        DRAFT,
        &["--protect", "a", "--hide", "b", "--hide-pattern", ".env"],
    ]
    .concat();
    assert_eq!(home.inside_with(&flags, "cat b dir/.env").quiet(), "");
    home.inside_with(&flags, "echo x > a").failed(READ_ONLY);
    home.inside_with(&flags, "mv dir moved").failed(PINNED);
    home.inside_with(
        &[DRAFT, &["--bind", "dir:/data:rw"]].concat(),
        "rm /data/c a",
    )
    .quiet();
    assert_eq!(
        home.inside_with(&flags, "ls . dir").ok(),
        ".:\nb\ndir\n\ndir:\ndeep\n"
    );
    assert_eq!(home.read("dir/c"), "dir/c\n");
}

#[test]
fn an_undoable_command_is_applied_however_it_ends() {
    for home in Home::each().map(Home::with_files) {
        let before = home.tree(".");
        assert_eq!(home.inside_with(UNDOABLE, "echo x > a; exit 3").code, 3);
        assert_eq!(
            home.inside_with(&["--undoable", "--timeout", "1"], "rm -r ./*; sleep 60")
                .code,
            124
        );
        home.inside_with(UNDOABLE, "true").quiet();
        assert_eq!(home.outside("ls -A").ok(), "");
        home.call("undo").ok();
        assert_eq!(home.read("a"), "x\n");
        home.call("undo").ok();
        assert_eq!((home.tree("."), home.call("draft list").ok()), (before, ""));
    }
}

#[test]
fn a_session_applies_when_it_stops_or_keeps_a_draft() {
    let home = Home::new().with_files();
    for (outside, status) in [("true", 0), ("echo y > a", 1)] {
        home.call("session start undoable-one --undoable").ok();
        home.bellglass(&[
            "session",
            "exec",
            "undoable-one",
            "--",
            "sh",
            "-c",
            "echo x >> a",
        ])
        .run()
        .quiet();
        home.outside(outside).ok();
        assert_eq!(home.call("session stop undoable-one").code, status);
        assert_eq!(home.read("a"), ["a\nx\n", "y\n"][status as usize]);
    }
    assert!(home.call("draft list").ok().starts_with("undoable-"));
}

#[test]
fn history_is_bounded() {
    let home = Home::new();
    for index in 0..52 {
        home.inside_with(UNDOABLE, &format!("touch {index}"))
            .quiet();
    }
    assert_eq!(home.call("undo --list").ok().lines().count(), 50);
}

#[test]
fn a_terminal_gets_colours_and_no_control_characters() {
    if have_tools(&["script"]) {
        let home = Home::new();
        home.inside_with(DRAFT, r"printf '\033]0;x\a\n' > $(printf 'n\033me')")
            .quiet();
        let shown = home
            .outside(&format!(
                "script -qc '{} draft diff d' /dev/null",
                text(binary())
            ))
            .stdout;
        assert!(
            shown.contains("\x1b[32m+\\u{1b}]0;x") && !shown.contains("\x1bme"),
            "{shown:?}"
        );
    }
}

#[test]
fn a_draft_that_cannot_be_had_is_refused() {
    let home = Home::new().with_files();
    let running = home.sandboxed(DRAFT, "echo up; sleep 600").start();
    running.wait_for("up");
    home.inside_with(DRAFT, "true").refused(&["in use"]);
    home.call("draft apply d").refused(&["in use"]);
    drop(running);
    home.inside_with(&[DRAFT, &["--workdir", "dir"]].concat(), "true")
        .refused(&["belongs to"]);
    home.inside_with(&["--draft", "../x"], "true")
        .refused(&["cannot name"]);
    home.inside_with(&["--draft", "e", "--isolation", "landlock"], "true")
        .refused(&["`draft`"]);
    home.inside_with(&["--draft", "e", "--workdir", "~"], "true")
        .refused(&["HOME"]);
    home.imitate("mount -t tmpfs none dir")
        .inside_with(&["--draft", "e"], "touch made")
        .refused(&["overlay"]);
    assert!(!home.exists("made") && home.call("draft list").ok().lines().count() == 1);

    let record = home.read("~/.local/state/bellglass/drafts/d/draft.json");
    home.write(
        "~/.local/state/bellglass/drafts/d/draft.json",
        record.replace("\"version\":1", "\"version\":2"),
    );
    home.call("draft diff d").refused(&["format 2"]);
}
