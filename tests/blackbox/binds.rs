//! `binds`, `hide` and `protect`, and which of them wins.

use crate::support::*;

#[test]
fn bind_is_read_only_unless_asked() {
    for home in Home::each() {
        home.write("~/.data/file", "data");
        for bind in ["~/.data", "~/.data:ro"] {
            assert_eq!(
                home.inside_with(&["--bind", bind], "cat ~/.data/file")
                    .quiet(),
                "data"
            );
            home.assert_denied(&["--bind", bind], "touch ~/.data/other", READ_ONLY);
        }
        home.inside_with(&["--bind", "~/.data:rw"], "echo new > ~/.data/file")
            .quiet();
        assert_eq!(home.read("~/.data/file"), "new\n");
    }
}

#[test]
fn bind_source_may_be_a_file_or_a_fifo() {
    let home = Home::new();
    home.write("../file", "old");
    home.outside("mkfifo ../fifo").ok();
    let flags = [
        "--bind",
        "../file:/tmp/file:rw",
        "--bind",
        "../fifo:/tmp/fifo:rw",
    ];
    home.inside_with(&flags, "echo new > /tmp/file && test -p /tmp/fifo")
        .quiet();
    assert_eq!(home.read("../file"), "new\n");
}

#[test]
fn bind_to_a_new_place_works_without_touching_the_host() {
    for home in Home::each() {
        home.write("../data/file", "data");
        home.write("../place/neighbour", "kept");
        home.symlink("../place/link", "neighbour");
        let at_top = format!("/{}/data", unique_word());
        for dest in [
            at_top,
            home.abs("../place/new/data"),
            home.abs("~/new"),
            home.abs("~/.new/data"),
            "/tmp/a/b".into(),
        ] {
            let flags = ["--bind", &format!("../data:{dest}:rw")];
            let script = format!("cat {dest}/file ../place/link; touch {dest}/made");
            assert_eq!(home.inside_with(&flags, &script).quiet(), "datakept");
            std::fs::remove_file(home.path("../data/made")).unwrap();
            assert!(!home.exists(&dest), "{dest}");
            home.assert_denied(&flags, "touch ../place/other", READ_ONLY);
            home.assert_denied(&flags, "cat ~/.ssh/id_ed25519", ABSENT);
        }
    }
}

#[test]
fn bind_to_a_missing_place_in_a_writable_root_is_refused() {
    let home = Home::new();
    home.write("../data/file", "data");
    home.inside_with(&["--bind", "../data:vendor"], "echo started")
        .refused(&["vendor"]);
    assert!(!home.exists("vendor"));
    home.mkdir("vendor");
    assert_eq!(
        home.inside_with(&["--bind", "../data:vendor"], "cat vendor/file")
            .quiet(),
        "data"
    );
}

#[test]
fn bind_of_a_directory_on_a_file_is_refused() {
    let home = Home::new();
    home.mkdir("../data");
    home.write("../file", "");
    home.inside_with(&["--bind", "../data:../file"], "echo started")
        .refused(&["file"]);
    home.inside_with(&["--bind", "../file:../data"], "echo started")
        .refused(&["data"]);
}

#[test]
fn bind_that_would_show_a_hidden_path_warns_and_is_skipped() {
    let home = Home::new();
    home.mkdir("~/.cargo");
    home.write("../data/private/file", CANARY);
    home.symlink("../keys", "~/.ssh");
    for source in [
        "~/.ssh",
        "~/.ssh/id_ed25519",
        "../keys",
        "~",
        "..",
        "~/.cargo",
        "../data",
        "../data/private/file",
    ] {
        let flags = [
            "--hide",
            "../data/private",
            "--bind",
            &format!("{source}:/tmp/bound"),
        ];
        assert_eq!(
            home.inside_with(&flags, "ls -A /tmp").said(&["bind"]).ok(),
            "",
            "{source}"
        );
    }
}

#[test]
fn missing_bind_source_is_refused_if_read_only_and_skipped_if_writable() {
    let home = Home::new();
    home.inside_with(&["--bind", "../missing"], "echo started")
        .refused(&["missing"]);
    assert_eq!(
        home.inside_with(&["--bind", "../missing:rw"], "echo started")
            .said(&["missing"])
            .ok(),
        "started\n"
    );
    assert!(!home.exists("../missing"));
}

#[test]
fn writable_bind_of_the_root_is_refused() {
    let home = Home::new();
    home.symlink("../top", "/");
    for bind in ["/:rw", "/usr/..:rw", "../top:rw"] {
        home.inside_with(&["--bind", bind], "echo started")
            .refused(&["/"]);
    }
}

#[test]
fn read_only_bind_of_the_root_keeps_everything_private() {
    let home = Home::new();
    let host_file = tempfile::NamedTempFile::new_in("/tmp").unwrap();
    home.assert_denied(&["--bind", "/"], "cat ~/.ssh/id_ed25519", ABSENT);
    home.assert_denied(
        &["--bind", "/"],
        &format!("ls {}", text(host_file.path())),
        ABSENT,
    );
    home.assert_denied(
        &["--bind", "/"],
        &format!("ls /proc/{}/status", std::process::id()),
        ABSENT,
    );
}

#[test]
fn later_bind_wins_over_earlier_ones_and_over_the_working_directory() {
    let home = Home::new();
    home.write("../first/name", "first");
    home.write("../second/name", "second");
    home.mkdir("../data/sub");
    home.mkdir("vendor");
    let both = ["--bind", "../first:/tmp/x", "--bind", "../second:/tmp/x"];
    assert_eq!(home.inside_with(&both, "cat /tmp/x/name").quiet(), "second");
    home.assert_denied(&["--bind", "vendor"], "touch vendor/new", READ_ONLY);
    home.assert_denied(
        &["--bind", "../data:rw", "--bind", "../data/sub"],
        "touch ../data/sub/new",
        READ_ONLY,
    );
    home.assert_denied(
        &["--bind", "../data/sub:rw", "--bind", "../data"],
        "touch ../data/sub/new",
        READ_ONLY,
    );
    home.inside_with(
        &["--bind", "../data", "--bind", "../data/sub:rw"],
        "touch ../data/sub/new",
    )
    .quiet();
}

#[test]
fn protect_and_hide_win_over_binds_in_any_order() {
    let home = Home::new();
    home.write("../data/sub/file", CANARY);
    home.assert_denied(
        &["--protect", "../data/sub", "--bind", "../data:rw"],
        "touch ../data/sub/new",
        READ_ONLY,
    );
    home.assert_denied(
        &["--protect", "../data", "--bind", "../data/sub:rw"],
        "touch ../data/sub/new",
        READ_ONLY,
    );
    home.assert_denied(
        &["--hide", "../data/sub", "--bind", "../data:rw"],
        "cat ../data/sub/file",
        ABSENT,
    );
    home.assert_denied(
        &["--hide", "../data", "--bind", "../data/sub"],
        "cat ../data/sub/file",
        ABSENT,
    );
    home.assert_denied(
        &["--hide", "../data", "--protect", "../data/sub"],
        "cat ../data/sub/file",
        ABSENT,
    );
}

#[test]
fn protected_path_stays_read_only_through_a_second_mount_of_its_parent() {
    let home = Home::new();
    home.write("config/file", "old");
    let flags = ["--protect", "config", "--bind", ".:/tmp/again:rw"];
    home.inside_with(&flags, "echo new > /tmp/again/config/file");
    assert_eq!(home.read("config/file"), "old");
}

#[test]
fn bind_above_home_keeps_the_layout_and_one_below_overrides_it() {
    let home = Home::new();
    home.write("~/.tool/sub/file", "shown");
    home.write("~/.tool/other", CANARY);
    for bind in ["~", ".."] {
        home.assert_denied(&["--bind", bind], "cat ~/.tool/other", ABSENT);
    }
    assert_eq!(
        home.inside_with(&["--bind", "~/.tool/sub"], "cat ~/.tool/sub/file")
            .quiet(),
        "shown"
    );
    home.assert_denied(&["--bind", "~/.tool/sub"], "cat ~/.tool/other", ABSENT);
}

#[test]
fn hide_empties_files_and_directories_and_leaves_the_host_alone() {
    for home in Home::each() {
        for file in [
            ".env",
            "secrets/key",
            "../elsewhere/key",
            "~/Documents/tax/key",
        ] {
            home.write(file, CANARY);
        }
        let flags = [
            "--hide",
            ".env",
            "--hide",
            "secrets",
            "--hide",
            "../elsewhere",
            "--hide",
            "~/Documents/tax",
        ];
        let script = "cat .env; find secrets ../elsewhere ~/Documents/tax -type f; test -f .env";
        assert_eq!(home.inside_with(&flags, script).quiet(), "");
        assert_eq!(home.read(".env"), CANARY);
        home.assert_denied(&flags, "touch secrets/new", READ_ONLY);
        home.assert_denied(&flags, "rm .env", PINNED);
    }
}

#[test]
fn hide_of_a_missing_path_or_of_home_warns_and_is_ignored() {
    let home = Home::new();
    home.write("~/notes.txt", "shown");
    for path in ["missing", "~", "..", "/"] {
        assert_eq!(
            home.inside_with(&["--hide", path], "cat ~/notes.txt")
                .said(&["hide"])
                .ok(),
            "shown",
            "{path}"
        );
    }
}

#[test]
fn protect_keeps_a_path_readable_and_unchangeable() {
    for home in Home::each() {
        home.write("Makefile", "all:");
        home.write("ci/job", "job");
        let flags = ["--protect", "Makefile", "--protect", "ci"];
        assert_eq!(
            home.inside_with(&flags, "cat Makefile ci/job; touch free")
                .quiet(),
            "all:job"
        );
        home.assert_denied(&flags, "echo x >> Makefile", READ_ONLY);
        home.assert_denied(&flags, "ln Makefile alias", "cross-device");
        home.assert_denied(&flags, "touch other && mv other Makefile", PINNED);
        home.assert_denied(&flags, "rm ci/job", READ_ONLY);
        home.inside_with(&["--protect", "missing"], "echo started")
            .refused(&["missing", "protect"]);
    }
}

#[test]
fn protect_never_shows_what_is_denied_or_hidden() {
    let home = Home::new();
    home.write("~/.tool/file", CANARY);
    home.assert_denied(&["--protect", "~/.tool"], "cat ~/.tool/file", ABSENT);
    home.assert_denied(&["--protect", "~"], "cat ~/.tool/file", ABSENT);
    home.assert_denied(&["--protect", "~/.ssh"], "cat ~/.ssh/id_ed25519", ABSENT);
}

#[test]
fn directories_above_a_guarded_path_stay_writable_but_cannot_be_renamed() {
    for flag in ["--hide", "--protect", "--bind"] {
        let home = Home::new();
        home.write("a/b/guarded/file", "");
        let flags = [flag, "a/b/guarded"];
        home.inside_with(
            &flags,
            "touch a/new a/b/new && mv a/new moved && mkdir free && mv free a/b/",
        )
        .quiet();
        home.assert_denied(&flags, "mv a/b a/c && mv a/c a/b", PINNED);
        home.assert_denied(&flags, "mv a z && mv z a", PINNED);
    }
}

#[test]
fn directories_above_a_bind_source_cannot_be_renamed() {
    let home = Home::new();
    home.write("a/b/data/file", "");
    home.assert_denied(
        &["--bind", "a/b/data:/tmp/data"],
        "mv a z && mv z a",
        PINNED,
    );
}

#[test]
fn links_and_renames_between_directories_work() {
    for home in Home::each() {
        let script = "mkdir a b; touch a/f; ln a/f b/link && perl -e 'rename(q(a/f), q(b/f)) or die $!' && ls b";
        assert_eq!(home.inside(script).quiet(), "f\nlink\n");
        assert_eq!(
            home.inside(&format!("cd /tmp; {script}")).quiet(),
            "f\nlink\n"
        );
    }
}

#[test]
fn path_through_a_symlink_in_a_writable_root_is_refused() {
    let home = Home::new();
    home.mkdir("../target/sub");
    home.mkdir("../data");
    home.symlink("link", "../target");
    for setting in [
        ["--bind", "link"],
        ["--bind", "link/sub:/tmp/x"],
        ["--bind", "../data:link/sub"],
        ["--scratch", "link/sub"],
        ["--hide", "link/sub"],
        ["--protect", "link"],
    ] {
        home.inside_with(&setting, "echo started")
            .refused(&["link"]);
        home.inside_with(
            &[&setting[..], &["--profile", "restricted"]].concat(),
            "true",
        )
        .quiet();
    }
    home.inside_with(&["--workdir", "link/sub", "--bind", ".:rw"], "echo started")
        .refused(&["link"]);
}

#[test]
fn link_at_the_top_of_a_writable_home_may_be_followed() {
    let home = Home::new();
    home.write("../disk/file", "data");
    home.symlink("~/data", "../disk");
    let flags = ["--workdir", "~", "--bind", "~/data:/tmp/data"];
    assert_eq!(home.inside_with(&flags, "cat /tmp/data/file").ok(), "data");
    home.assert_denied(&flags, "rm ~/data", READ_ONLY);
}

#[test]
fn relative_paths_start_at_the_current_directory_and_not_at_workdir() {
    let home = Home::new();
    for file in ["private", "../project/private", "~/private"] {
        home.write(file, format!("{file} "));
    }
    let script = "cat ../work/private ../project/private ~/private";
    let by_flag = home.inside_with(&["--workdir", "../project", "--hide", "private"], script);
    assert_eq!(by_flag.quiet(), "../project/private ~/private ");

    home.write("../config.toml", "hide = ['private']");
    let by_file = home.inside_with(
        &["--config", "../config.toml"],
        &format!("{script} 2> /dev/null; true"),
    );
    assert_eq!(by_file.quiet(), "private ../project/private ");
}

#[test]
fn two_thousand_binds_all_arrive() {
    let home = Home::new();
    let binds: Vec<_> = (0..2000)
        .map(|n| format!("'{}:/tmp/{n}'", text(&home.write(format!("../f/{n}"), "x"))))
        .collect();
    home.write("../config.toml", format!("binds = [{}]", binds.join(",")));
    let launch = format!(
        "ulimit -n 1024; {} run --config ../config.toml -- sh -c 'cat /tmp/* | wc -c'",
        text(binary())
    );
    assert_eq!(home.outside(&launch).quiet(), "2000\n");
}
