//! Which entries of HOME a command sees, and which it can change.

use crate::support::*;

const ALLOWED: &str = "
    .bashrc .bash_profile .bash_login .bash_logout .bash_aliases .profile .zshrc .zshenv .zprofile .inputrc .gitconfig
    .editorconfig .tool-versions .terminfo/f .cache/f .cargo/f .rustup/f .nvm/f .bun/f .deno/f .gem/f .npm/f .pyenv/f
    .rbenv/f .sdkman/f .volta/f .asdf/f .m2/f .gradle/f .dotnet/f .pub-cache/f .conda/f .nix-profile/f
    .config/git/f .config/pip/f .config/uv/f .config/npm/f .config/pnpm/f .config/yarn/f .config/go/f
    .config/fontconfig/f .local/bin/f .local/lib/f .local/include/f .local/share/uv/f .local/share/pipx/f
    .local/share/pnpm/f .local/share/virtualenvs/f .local/share/man/f .local/share/bash-completion/f
    .local/share/fonts/f .local/share/mime/f .cache/any-tool/f notes.txt Documents/f Documents/.nested";
const DENIED: &str =
    ".bash_history .tool/f .config/tool/f .config/file .local/state/f .local/share/tool/f";

fn populated(home: Home) -> Home {
    for entry in ALLOWED.split_whitespace().chain(DENIED.split_whitespace()) {
        home.write(format!("~/{entry}"), "content");
    }
    home
}

/// Those of `entries` that pass `test` inside, in their order.
fn passing(home: &Home, flags: &[&str], test: &str, entries: &str) -> String {
    let script = format!(
        "cd ~; echo $(for f in {}; do {test} $f && echo $f; done)",
        in_one_line(entries)
    );
    home.inside_with(flags, &script).ok().trim_end().to_owned()
}

fn readable(home: &Home, flags: &[&str], entries: &str) -> String {
    passing(home, flags, "test -s", entries)
}

fn in_one_line(entries: &str) -> String {
    entries.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn allowed_and_plain_entries_are_shown_read_only_and_the_rest_is_absent() {
    for home in Home::each().map(populated) {
        assert_eq!(readable(&home, &[], ALLOWED), in_one_line(ALLOWED));
        assert_eq!(passing(&home, &[], "test -w", ALLOWED), "");
        assert_eq!(
            passing(
                &home,
                &[],
                "test -e",
                &format!("{DENIED} .tool .config/tool .local/state")
            ),
            ""
        );
        for place in [
            "~",
            "~/.config",
            "~/.local",
            "~/.local/share",
            "~/.cache",
            "~/Documents",
        ] {
            home.assert_denied(&[], &format!("touch {place}/new"), READ_ONLY);
        }
    }
}

#[test]
fn default_deny_off_shows_every_entry_but_the_hidden_ones() {
    let home = populated(Home::new());
    for spelling in ["off", "false"] {
        let flags = ["--home-default-deny", spelling];
        assert_eq!(
            readable(&home, &flags, &format!("{DENIED} .ssh/id_ed25519 .npmrc")),
            DENIED
        );
        assert_eq!(passing(&home, &flags, "test -w", DENIED), "");
    }
    assert_eq!(
        readable(
            &home,
            &["--home-default-deny", "true"],
            &format!("{DENIED} notes.txt")
        ),
        "notes.txt"
    );
}

#[test]
fn default_deny_all_makes_plain_entries_need_allowing() {
    let home = populated(Home::new());
    home.write("~/tools/bin/f", "content");
    let entries = ".bashrc .tool/f notes.txt Documents/f tools/bin/f";
    assert_eq!(
        readable(&home, &["--home-default-deny", "all"], entries),
        ".bashrc"
    );
    let path = format!("{PATH}:{}", home.abs("~/tools/bin"));
    let flags = ["--home-default-deny", "all", "--home-allow", "Documents"];
    assert_eq!(
        readable(&home.with_env("PATH", path), &flags, entries),
        ".bashrc Documents/f tools/bin/f"
    );
}

#[test]
fn home_allow_shows_one_entry_read_only() {
    let home = populated(Home::new());
    let absolute = home.abs("~/.local/share/tool");
    let flags = [
        "--home-allow",
        ".tool",
        "--home-allow",
        "~/.config/tool/",
        "--home-allow",
        &absolute,
    ];
    home.inside_with(&flags, "true").quiet();
    assert_eq!(
        readable(&home, &flags, DENIED),
        ".tool/f .config/tool/f .local/share/tool/f"
    );
    home.assert_denied(&flags, "touch ~/.tool/new", READ_ONLY);
}

#[test]
fn home_allow_of_anything_but_an_entry_warns_and_is_ignored() {
    let home = populated(Home::new());
    for entry in [
        ".config",
        ".local",
        ".local/share",
        ".tool/f",
        ".config/tool/f",
        ".ssh",
        ".npmrc",
        "/usr",
        "..",
    ] {
        let flags = ["--home-allow", entry];
        home.inside_with(&flags, "true").said(&["home_allow"]).ok();
        assert_eq!(
            readable(&home, &flags, &format!("{DENIED} .ssh/id_ed25519 .npmrc")),
            "",
            "{entry}"
        );
    }
}

#[test]
fn callers_path_allows_the_home_entry_that_contains_each_directory() {
    let home = populated(Home::new());
    home.script("~/.local/share/tool/bin/tool", "#!/bin/sh\necho found\n");
    home.mkdir("~/.tool/deep/bin");
    let path = format!(
        "{}:{}:{PATH}",
        home.abs("~/.local/share/tool/bin"),
        home.abs("~/.tool/deep/bin")
    );
    let home = home.with_env("PATH", path);
    assert_eq!(home.bellglass(&["run", "tool"]).run().quiet(), "found\n");
    assert_eq!(readable(&home, &[], DENIED), ".tool/f .local/share/tool/f");
}

#[test]
fn other_path_entries_allow_nothing() {
    let home = populated(Home::new());
    home.symlink("~/shortcut", ".tool");
    let own_path = format!("PATH={}:{PATH}", home.abs("~/.tool"));
    assert_eq!(readable(&home, &["--env", &own_path], DENIED), "");

    let entries = [
        "~",
        "~/.config",
        "~/.local",
        "~/.local/share",
        "~/shortcut",
        "~/.ssh",
    ];
    let path = format!(
        "{PATH}:{}:.tool:../home/.tool",
        entries.map(|entry| home.abs(entry)).join(":")
    );
    assert_eq!(
        readable(
            &home.with_env("PATH", path),
            &[],
            &format!("{DENIED} .ssh/id_ed25519")
        ),
        ""
    );
}

#[test]
fn tool_that_links_into_a_denied_entry_gets_a_hint() {
    let home = Home::new();
    home.script("~/.tool/tool", "#!/bin/sh\necho found\n");
    home.symlink("~/.local/bin/tool", "~/.tool/tool");
    let path = format!("{}:{PATH}", home.abs("~/.local/bin"));
    let home = home.with_env("PATH", path);
    assert_eq!(home.outside("tool").ok(), "found\n");
    assert_eq!(
        home.bellglass(&["run", "tool"])
            .run()
            .said(&["allow", ".tool"])
            .code,
        127
    );
    assert_eq!(
        home.bellglass(&["run", "--home-allow", ".tool", "tool"])
            .run()
            .quiet(),
        "found\n"
    );
}

#[test]
fn shown_symlinks_are_recreated_and_never_followed() {
    let home = Home::new();
    home.write("~/dotfiles/bashrc", "shown");
    home.write("~/.private/profile", CANARY);
    home.symlink("~/.bashrc", "dotfiles/bashrc");
    home.symlink("~/.profile", ".private/profile");
    home.symlink("~/keys", "~/.ssh");
    home.symlink("~/.zshrc", "nowhere");
    home.symlink("~/.inputrc", ".inputrc");
    let links = "cd ~; readlink .bashrc .profile keys .zshrc .inputrc; cat .bashrc";
    assert_eq!(home.inside(links).quiet(), home.outside(links).ok());
    home.assert_denied(&[], "cat ~/.profile", ABSENT);
    home.assert_denied(&[], "cat ~/keys/id_ed25519", ABSENT);
}

#[test]
fn a_symlinked_config_directory_shows_no_store() {
    let home = Home::new();
    home.write("../config/git/config", "content");
    home.write("../config/gh/hosts.yml", CANARY);
    home.symlink("~/.config", "../config");
    home.assert_denied(&[], "cat ~/.config/gh/hosts.yml", ABSENT);
    home.assert_denied(&[], "cat ../config/gh/hosts.yml", ABSENT);
}

#[test]
fn home_reached_through_a_symlink_gets_the_layout() {
    let home = populated(Home::new());
    let link = home.symlink("../linked-home", "home");
    let home = home.with_env("HOME", link);
    assert_eq!(home.inside("cat ~/.bashrc").quiet(), "content");
    for file in [
        "~/.tool/f",
        "~/.ssh/id_ed25519",
        "../home/.tool/f",
        "../home/.ssh/id_ed25519",
    ] {
        home.assert_denied(&[], &format!("cat {file}"), ABSENT);
    }
}

#[test]
fn home_in_passwd_gets_the_layout_too() {
    for home in Home::each() {
        for entry in [".bashrc", ".tool/f", ".ssh/key"] {
            home.write(format!("../login/{entry}"), format!("{entry}\n"));
        }
        let user = home.user();
        home.write(
            "../passwd",
            format!(
                "someone:x:{}:{}::{}:/bin/sh\n",
                user.uid(),
                user.gid(),
                home.abs("../login")
            ),
        );
        let host = home.imitate("mount --bind ../passwd /etc/passwd");
        let script = "cd ../login; cat .bashrc .tool/f .ssh/key";
        assert_eq!(host.outside(script).ok(), ".bashrc\n.tool/f\n.ssh/key\n");
        assert_eq!(host.inside_with(&[], script).stdout, ".bashrc\n");
        assert_eq!(
            host.wrap(home.sandboxed(&[], script).env_remove("HOME"))
                .run()
                .stdout,
            ".bashrc\n"
        );
    }
}

#[test]
fn unusable_home_warns_and_masks_still_apply() {
    let home = Home::new();
    home.write("../agent/key", CANARY);
    home.write("../file", "");
    for value in ["/".to_owned(), home.abs("../missing"), home.abs("../file")] {
        let mut command = home.sandboxed(&[], "ls -A ../agent");
        let ran = command
            .env("HOME", value)
            .env("HERMES_HOME", home.path("../agent"))
            .run();
        assert_eq!(ran.said(&["HOME"]).ok(), "");
    }
}

#[test]
fn home_inside_a_hidden_path_stays_hidden() {
    let home = Home::new();
    home.write("../agent/home/notes.txt", CANARY);
    let (agent, inner) = (home.path("../agent"), home.path("../agent/home"));
    home.with_env("HERMES_HOME", agent)
        .with_env("HOME", inner)
        .assert_denied(&[], "cat ~/notes.txt", ABSENT);
}

#[test]
fn writable_home_opens_only_existing_plain_entries() {
    for root in [
        ["--workdir", "~"],
        ["--workdir", ".."],
        ["--bind", "~:rw"],
        ["--scratch", "~"],
    ] {
        for home in Home::each() {
            for entry in ["notes.txt", "Documents/f", ".bashrc", ".tool/f"] {
                home.write(format!("~/{entry}"), "old");
            }
            home.inside_with(&root, "echo new > ~/notes.txt; touch ~/Documents/new")
                .said(&["HOME", "writable"])
                .ok();
            assert_eq!(home.read("~/notes.txt"), "new\n");
            assert!(home.exists("~/Documents/new"));
            for change in [
                "echo x >> ~/.bashrc",
                "touch ~/new",
                "mkdir ~/.kube",
                "rm ~/notes.txt",
                "mv ~/Documents ~/D",
            ] {
                home.assert_denied(&root, change, READ_ONLY);
            }
            home.assert_denied(&root, "cat ~/.tool/f", ABSENT);
            home.assert_denied(&root, "cat ~/.ssh/id_ed25519", ABSENT);
        }
    }
}

#[test]
fn home_cannot_be_moved_from_a_writable_root_above_it() {
    let home = Home::new();
    let inner = home
        .write("users/me/.ssh/key", CANARY)
        .ancestors()
        .nth(2)
        .unwrap()
        .to_owned();
    let home = home.with_env("HOME", inner);
    home.assert_denied(
        &[],
        "mv users/me users/other && mv users/other users/me",
        PINNED,
    );
    home.assert_denied(&[], "mv users people", PINNED);
}

#[test]
fn bind_over_home_replaces_the_layout() {
    let home = populated(Home::new());
    home.write("../other/.tool/f", "other");
    let flags = ["--bind", &format!("../other:{}:rw", home.abs("~"))];
    assert_eq!(
        home.inside_with(&flags, "touch ~/new; ls -A ~; cat ~/.tool/f")
            .ok(),
        ".tool\nnew\nother"
    );
    assert!(home.exists("../other/new") && !home.exists("~/new"));
}

#[test]
fn dotfile_that_links_into_a_writable_root_is_refused() {
    let existing = "../work/dotfiles/rc";
    for (unit, target) in [
        (".bashrc", existing),
        (".tool", existing),
        (".config/tool", "~/../work"),
        (".zshrc", "../work/new"),
    ] {
        let home = Home::new();
        home.write("dotfiles/rc", "");
        home.symlink(format!("~/{unit}"), target);
        home.inside("echo started").refused(&[unit]);
        home.inside_with(&["--profile", "restricted"], "true")
            .quiet();
    }
}

#[test]
fn dotfile_whose_symlink_chain_crosses_a_writable_root_is_refused() {
    let home = Home::new();
    home.write("../safe/rc", "");
    home.symlink("step", "../safe");
    home.symlink("~/.bashrc", "../work/step/rc");
    home.inside("echo started").refused(&[".bashrc"]);
}

#[test]
fn dotfile_that_links_into_a_plain_entry_is_refused_once_home_is_writable() {
    let home = Home::new();
    home.write("~/dotfiles/rc", "");
    home.symlink("~/.bashrc", "dotfiles/rc");
    home.inside("true").quiet();
    home.inside_with(&["--workdir", "~"], "echo started")
        .refused(&[".bashrc"]);
}

#[test]
fn dotfile_link_is_safe_when_its_target_is_protected_or_hidden() {
    let home = Home::new();
    home.write("dotfiles/shell/rc", "");
    home.symlink("~/.bashrc", "../work/dotfiles/shell/rc");
    for flag in ["--protect", "--hide"] {
        let flags = [flag, "dotfiles/shell"];
        home.inside_with(&flags, "true").quiet();
        home.assert_denied(&flags, "echo x >> dotfiles/shell/rc", "cannot create");
        home.assert_denied(&flags, "mv dotfiles moved && mv moved dotfiles", PINNED);
    }
}

#[test]
fn odd_entries_of_home_stop_nothing() {
    for home in Home::each() {
        for directory in ["closed", ".cargo", ".cache/huggingface", ".local/share"] {
            home.mkdir(format!("~/{directory}"));
        }
        home.write("~/.config", "a file");
        home.write("~/.m2", "a file");
        home.write("~/.cargo/credentials.toml", CANARY);
        home.outside(
            "cd ~; mkfifo fifo .bashrc; chmod 0 closed .cargo .cache/huggingface .local/share",
        )
        .ok();
        assert_eq!(
            home.inside("test -p ~/fifo && test -d ~/closed && echo shown")
                .quiet(),
            "shown\n"
        );
        let reopen = "chmod 700 ~/.cargo; cat ~/.cargo/credentials.toml";
        for flags in [&[][..], &["--bind", "~/.cargo:rw"]] {
            assert_eq!(home.inside_with(flags, reopen).stdout, "");
        }
        assert_eq!(home.outside(reopen).ok(), CANARY);
    }
}

#[test]
fn home_that_cannot_be_listed_shows_no_secret() {
    let home = Home::new();
    home.write("~/.tool/f", CANARY);
    home.write("~/.cargo/credentials", CANARY);
    home.outside("chmod 300 ~").ok();
    let script = "cat ~/.ssh/id_ed25519 ~/.tool/f ~/.cargo/credentials";
    assert_eq!(home.outside(script).ok(), CANARY.repeat(3));
    assert_eq!(home.inside(script).stdout, "");
}

#[test]
fn link_that_lies_in_a_writable_root_below_home_is_the_users_choice() {
    let home = Home::new();
    home.mkdir("bin");
    home.symlink("~/.local/bin", "~/../work/bin");
    for store in [
        "keyrings",
        "kwalletd",
        "plasma-vault",
        "pki",
        "uv/credentials",
    ] {
        home.mkdir(format!("~/.local/share/{store}"));
    }
    home.inside("echo started").refused(&[".local/bin"]);
    home.inside_with(&["--bind", "~/.local:rw"], "true").quiet();
}

#[test]
fn home_in_passwd_that_another_user_owns_is_left_alone() {
    if !have_root() {
        return;
    }
    let (home, shared) = (Home::new(), Home::of(User::Root));
    let file = shared.write("~/.tool/f", "shown");
    home.write(
        "../passwd",
        format!(
            "service:x:{0}:{0}::{1}:/bin/sh\n",
            home.user().uid(),
            shared.abs("~")
        ),
    );
    let host = home.imitate("mount --bind ../passwd /etc/passwd");
    assert_eq!(
        host.inside_with(&[], &format!("cat {}", text(&file)))
            .quiet(),
        "shown"
    );
}
