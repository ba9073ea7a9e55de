//! `caches = "private"`.

use std::os::unix::fs::chown;

use super::BUILD;
use crate::support::*;

const PRIVATE: &[&str] = &["--caches", "private"];
const USUAL: &str = "~/.cache ~/.npm ~/.cargo ~/.m2 ~/.gradle ~/go/pkg ~/.local/state";

#[test]
fn warm_caches_are_read_and_written_and_the_hosts_never_change() {
    for home in Home::each().map(Home::with_state) {
        home.outside(&format!(
            "for c in {USUAL}; do mkdir -p $c/d/e; echo warm > $c/d/f; echo old > $c/gone; done"
        ))
        .ok();
        home.inside("echo x >> ~/.npm/d/f").failed(READ_ONLY);
        let dirs = USUAL.replace("~/.local/state", "");
        let change = format!(
            "for c in {dirs}; do echo new >> $c/d/f; rm -r $c/gone $c/d/e; mkdir $c/d/e; cat $c/d/f; done"
        );
        assert_eq!(
            home.inside_with(PRIVATE, &format!("set -e; {change}"))
                .quiet(),
            "warm\nnew\n".repeat(6)
        );
        let read = format!("for c in {dirs}; do cat $c/d/f $c/gone; done");
        assert_eq!(home.outside(&read).ok(), "warm\nold\n".repeat(6));
        assert_eq!(
            home.inside_with(PRIVATE, &read).quiet(),
            "warm\nold\n".repeat(6)
        );
        home.inside_with(PRIVATE, "cat ~/.local/state/d/f")
            .failed("No such file");
        assert_eq!(home.stores(), [""; 0].map(std::path::PathBuf::from));
    }
}

#[test]
fn places_that_the_host_lacks_are_writable_and_are_not_made_there() {
    for home in Home::each() {
        let name = unique_word();
        let write = format!(
            "set -e; for c in {USUAL} /var/tmp; do mkdir -p $c/{name}; echo x > $c/{name}/f; done"
        );
        home.inside_with(BUILD, &write).quiet();
        home.inside_with(&[BUILD, &["--root", "minimal"]].concat(), &write)
            .quiet();
        assert_eq!(home.outside("ls -A ~").ok(), ".aws\n.npmrc\n.ssh\n");
        assert!(!home.exists(format!("/var/tmp/{name}")));
        home.assert_denied(BUILD, "touch ~/new", READ_ONLY);
        home.assert_denied(BUILD, "touch ../beside", READ_ONLY);
    }
}

#[test]
fn credential_files_in_caches_stay_hidden() {
    for home in Home::each().map(Home::with_state) {
        let moved = home.abs("../cargo");
        let home = home.with_env("CARGO_HOME", moved);
        let files = "~/.cargo/credentials.toml ~/.m2/settings.xml ~/.cache/huggingface/token ~/.cache/mozilla/c ../cargo/credentials";
        for file in files.split(' ') {
            home.write(file, CANARY);
        }
        assert_eq!(home.outside(&format!("cat {files}")).ok(), CANARY.repeat(5));
        let pry = format!(
            "mv ~/.cache/huggingface ~/.cache/h; for f in {files}; do rm $f; ln $f $f.2; cat $f $f.2; done"
        );
        let ran = home.inside_with(
            PRIVATE,
            &format!("{pry}; cat ~/.cache/h/token; touch ../cargo/lock && echo done"),
        );
        assert_eq!(ran.ok(), "done\n");
        assert!(!home.exists("../cargo/lock"));
    }
}

#[test]
fn a_closed_directory_does_not_let_a_credential_file_through() {
    let home = Home::new().with_state();
    home.write("~/.cache/huggingface/token", CANARY);
    home.outside("chmod 0 ~/.cache/huggingface").ok();
    home.assert_denied(
        PRIVATE,
        "chmod 700 ~/.cache/huggingface; cat ~/.cache/huggingface/token",
        "No such file",
    );
}

#[test]
fn writes_go_to_disk_and_what_a_killed_caller_left_is_reclaimed() {
    for home in Home::each().map(Home::with_state) {
        let deep = "d/".repeat(150);
        let fill = format!(
            "set -e; head -c 4M /dev/zero > ~/.npm/big; mkdir -p ~/go/pkg/{deep}; ln -s ~/keep ~/.npm/link; \
             chmod -R a-w ~/go/pkg/d; chmod 0 ~/go/pkg/d; echo full; exec sleep"
        );
        home.write("~/keep/file", "kept");
        let word = unique_word();
        let running = home
            .sandboxed(
                &[PRIVATE, &["--tmp-mb", "1"]].concat(),
                &format!("{fill} {word}"),
            )
            .start();
        running.wait_for("full");
        home.inside_with(
            PRIVATE,
            "test ! -e ~/.npm/big && test ! -e ~/.local/state/bellglass",
        )
        .quiet();
        assert_eq!(
            home.outside("find ~/.local/state/bellglass -name big 2>/dev/null | xargs cat | wc -c")
                .ok(),
            "4194304\n"
        );

        drop(running);
        wait_until("the sandbox has ended", || processes_with(&word).is_empty());
        assert_eq!(home.stores().len(), 1);
        home.inside_with(PRIVATE, "true").quiet();
        assert_eq!(
            (home.stores().len(), home.read("~/keep/file").as_str()),
            (0, "kept")
        );
    }
}

#[test]
fn the_state_directory_is_hidden_from_the_first_run_on() {
    let home = Home::new();
    let state = home.mkdir("state");
    let ran = home
        .with_env("XDG_STATE_HOME", state)
        .inside_with(PRIVATE, "ls -A state/bellglass && touch state/bellglass/x");
    ran.failed(READ_ONLY);
    assert_eq!(ran.stdout, "");
}

#[test]
fn a_cache_with_a_mount_in_it_starts_empty_and_keeps_its_tool_and_binds() {
    let home = Home::new().with_state();
    home.script("~/.cargo/bin/tool", "#!/bin/sh\necho tool");
    home.write("~/.cargo/registry/warm", "");
    home.write("~/.cargo/credentials.toml", CANARY);
    home.mkdir("~/.cargo/git");
    let bound = home.write("~/.cargo/a/b/bound", "bound\n");
    let flags = [PRIVATE, &["--bind", text(&bound)]].concat();
    let script =
        "~/.cargo/bin/tool; cat ~/.cargo/a/b/bound; touch ~/.cargo/new; echo $(ls ~/.cargo)";
    assert_eq!(
        home.inside_with(&flags, script).quiet(),
        "tool\nbound\na bin credentials.toml git new registry\n"
    );
    let host = home.imitate("mount -t tmpfs none ~/.cargo/git");
    assert_eq!(
        host.inside_with(&flags, script)
            .said(&[".cargo", "starts empty", "overlay failed"])
            .ok(),
        "tool\nbound\na bin new\n"
    );
    let host = home.imitate("mount -t tmpfs none ~/.aws");
    assert_eq!(
        host.inside_with(&flags, script).quiet(),
        "tool\nbound\na bin credentials.toml git new registry\n"
    );
}

#[test]
fn a_part_with_another_group_starts_empty() {
    if !have_root() {
        return;
    }
    for home in Home::each().map(Home::with_state) {
        home.write("~/.cache/mine/file", "warm\n");
        home.write("~/.cache/shared/deep/file", "warm\n");
        chown(home.path("~/.cache/shared/deep"), None, Some(4242)).unwrap();
        let script = "cd ~/.cache && mkdir -p shared/deep && echo new >> shared/deep/file && cat mine/file shared/deep/file";
        let (ran, report) = home.reported(PRIVATE, script);
        assert_eq!(
            ran.said(&[".cache/shared", "starts empty", "chown"]).ok(),
            "warm\nnew\n"
        );
        assert_eq!(report["warnings"].as_array().unwrap().len(), 1, "{report}");
    }
}

#[test]
fn a_state_disk_of_any_size_gives_a_warm_and_writable_cache_or_says_why_not() {
    // The state directory in /var/tmp would be preferred to one on a tmpfs, so it is covered.
    let home = Home::new();
    let state = home.mkdir("~/state");
    let home = home.with_env("XDG_STATE_HOME", &state);
    home.write("~/.npm/warm", "");
    let (mut read_only, mut whole) = (0, 0);
    for inodes in (3..24).chain([1000]) {
        let host = home.imitate(&format!(
            "mount -t tmpfs -o nr_inodes={inodes},mode=700 none ~/state
             other=/var/tmp/bellglass-$(id -u); mkdir -p -m 700 $other; mount -t tmpfs -o ro none $other"
        ));
        let ran = host.inside_with(PRIVATE, "test -e ~/.npm/warm && test -w ~/.npm");
        assert_eq!(
            ran.code == 0,
            ran.messages()
                .iter()
                .all(|line| line.contains("/state\" starts empty")),
            "{inodes}: {ran:#?}"
        );
        read_only += usize::from(ran.stderr.contains("private caches are read-only"));
        whole += usize::from(ran.code == 0);
    }
    // Before Linux 6.6 a tmpfs holds no overlay.
    if have(whole > 0, "overlays on tmpfs") {
        assert!(read_only > 0);
    }
}

#[test]
fn explicit_settings_override_private_caches() {
    let home = Home::new().with_state();
    let (bound, kept) = (home.mkdir("~/.npm"), home.write("~/.m2/kept", ""));
    home.write("~/.gradle/file", CANARY);
    home.mkdir("~/.cache/project");
    let bind = format!("{}:rw", text(&bound));
    let flags = [
        PRIVATE,
        &[
            "--bind",
            &bind,
            "--protect",
            text(&kept),
            "--hide",
            "~/.gradle",
        ],
    ]
    .concat();
    home.inside_at(
        "~/.cache/project",
        &flags,
        "touch ~/.npm/real here ../private",
    )
    .quiet();
    assert!(
        home.exists("~/.npm/real")
            && home.exists("~/.cache/project/here")
            && !home.exists("~/.cache/private")
    );
    home.assert_denied(&flags, "touch ~/.m2/kept", READ_ONLY);
    home.assert_denied(&flags, "cat ~/.gradle/file", "No such file");
    let verdict = home
        .bellglass(&[
            "explain",
            "--json",
            "--preset",
            "build",
            &home.abs("~/.m2/new"),
        ])
        .run()
        .json();
    assert_eq!(verdict["paths"][0]["access"], "writable");
}

#[test]
fn a_variable_or_a_link_cannot_make_a_cache_of_what_is_not_shown() {
    let home = Home::new().with_state();
    home.write("~/.denied/file", CANARY);
    home.write("../disk/cache/file", "warm");
    home.symlink("~/.cache", home.path("../disk/cache"));
    let (denied, keys) = (home.path("~/.denied"), home.path("~/.ssh"));
    let home = home
        .with_env("GOCACHE", denied)
        .with_env("PIP_CACHE_DIR", keys);
    home.assert_denied(PRIVATE, "cat ~/.denied/file", "No such file");
    home.assert_denied(PRIVATE, "cat ~/.ssh/id_ed25519", "No such file");
    assert_eq!(
        home.inside_with(
            PRIVATE,
            "touch ~/.denied/new ~/.cache/new && cat ~/.cache/file"
        )
        .quiet(),
        "warm"
    );
    assert!(!home.exists("~/.denied/new") && !home.exists("~/.cache/new"));
}

#[test]
fn a_session_keeps_its_caches_until_it_is_closed() {
    as_caller(|home| {
        home.mkdir("~/.local/state");
        home.write("~/.cargo/credentials.toml", CANARY);
        let sandbox = bellglass::Sandbox::new(
            bellglass::Settings::default().preset(bellglass::Preset::Build),
        )
        .unwrap();
        let session = sandbox.session().unwrap();
        let run = |script: &str| {
            session
                .command("sh")
                .args(["-c", script])
                .output()
                .unwrap()
                .stdout
        };
        run("echo kept > ~/.cargo/file");
        std::fs::rename(
            home.write("~/.cargo/new", CANARY),
            home.path("~/.cargo/credentials.toml"),
        )
        .unwrap();
        home.write("~/.cargo/credentials", CANARY);
        assert_eq!(
            run("cat ~/.cargo/credentials*; echo on >> ~/.cargo/file; cat ~/.cargo/file"),
            b"kept\non\n"
        );
        session.close();
        assert_eq!(home.stores().len(), 0);
    });
}
