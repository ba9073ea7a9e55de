//! Odd but ordinary hosts. On each, with namespaces and without, work gets done and the secrets stay hidden.

use std::process::Command;

use super::*;

const WORK: &str = "echo made > made && cat made && mktemp > /dev/null";

/// `script` prints `expected` on that host, and no path among `secrets` can be read, although each can outside.
#[track_caller]
fn assert_usable(
    home: &Home,
    on_host: impl Fn(Command) -> Command,
    script: &str,
    expected: &str,
    secrets: &[&str],
) {
    let read = format!("cat {}", secrets.join(" "));
    let mut outside = home.command("sh");
    outside.args(["-c", &read]);
    assert_eq!(on_host(outside).run().ok(), CANARY.repeat(secrets.len()));
    for isolation in ["namespaces", "landlock"]
        .into_iter()
        .filter(|mode| *mode == "namespaces" || have_landlock())
    {
        let script = format!("{WORK} && {script}; {read} 2> /dev/null; true");
        let ran = on_host(home.sandboxed(&["--isolation", isolation], &script)).run();
        assert_eq!(ran.quiet(), format!("made\n{expected}"), "with {isolation}");
    }
}

fn with_home(home: Option<std::path::PathBuf>) -> impl Fn(Command) -> Command {
    move |mut command| {
        match &home {
            Some(home) => command.env("HOME", home),
            None => command.env_remove("HOME"),
        };
        command
    }
}

#[test]
fn home_behind_a_symlink() {
    for home in Home::each() {
        home.write("~/.bashrc", "rc\n");
        let link = home.symlink("../users", ".").join("home");
        assert_usable(
            &home,
            with_home(Some(link)),
            "cat ~/.bashrc",
            "rc\n",
            &["~/.npmrc", "../home/.ssh/id_ed25519"],
        );
    }
}

#[test]
fn home_unset() {
    let home = Home::new();
    home.write(
        "../passwd",
        format!(
            "me:x:{}:{}::{}:/bin/sh\n",
            home.user().uid(),
            home.user().gid(),
            home.abs("~")
        ),
    );
    let host = home.imitate("mount --bind ../passwd /etc/passwd");
    assert_usable(
        &home,
        |command| with_home(None)(host.wrap(&command)),
        "id -un",
        "me\n",
        &["../home/.npmrc"],
    );
}

#[test]
fn uid_with_no_passwd_entry() {
    let home = Home::new();
    home.write("../passwd", "root:x:0:0::/root:/bin/sh\n");
    let host = home.imitate("mount --bind ../passwd /etc/passwd");
    assert_usable(
        &home,
        |command| host.wrap(&command),
        "echo $HOME",
        &format!("{}\n", home.abs("~")),
        &["~/.npmrc"],
    );
    assert_eq!(
        with_home(None)(host.wrap(&home.sandboxed(&[], WORK)))
            .run()
            .ok(),
        "made\n"
    );
}

#[test]
fn dotfiles_that_link_into_a_repository() {
    for home in Home::each() {
        home.write("~/dotfiles/bashrc", "rc\n");
        home.write("~/dotfiles/git/config", "git\n");
        home.write("~/dotfiles/netrc", CANARY);
        home.write("~/dotfiles/kube/config", CANARY);
        for (link, target) in [
            (".bashrc", "bashrc"),
            (".netrc", "netrc"),
            (".kube", "kube"),
            (".zshrc", "gone"),
        ] {
            home.symlink(format!("~/{link}"), format!("dotfiles/{target}"));
        }
        home.symlink("~/.config/git", "../dotfiles/git");
        let secrets = [
            "~/.netrc",
            "~/dotfiles/netrc",
            "~/.kube/config",
            "~/dotfiles/kube/config",
        ];
        assert_usable(
            &home,
            |command| command,
            "cat ~/.bashrc ~/.config/git/config",
            "rc\ngit\n",
            &secrets,
        );
    }
}

#[test]
fn no_run_user_and_a_resolv_conf_that_links_into_run() {
    for home in Home::each() {
        home.write(
            "../run/systemd/resolve/stub-resolv.conf",
            "nameserver 127.0.0.53\n",
        );
        home.write("../run/systemd/private", CANARY);
        home.symlink(
            "../etc/resolv.conf",
            "../run/systemd/resolve/stub-resolv.conf",
        );
        let host = home.imitate("mount --bind ../run /run; mount --bind ../etc /etc");
        let (script, secrets) = ("cat /etc/resolv.conf", ["~/.npmrc", "/run/systemd/private"]);
        assert_usable(
            &home,
            |command| host.wrap(&command),
            script,
            "nameserver 127.0.0.53\n",
            &secrets,
        );
        assert!(!home.exists("../run/user"));
    }
}

#[test]
fn noexec_tmp() {
    for home in Home::each() {
        let host = home.imitate("mount -t tmpfs -o noexec none /tmp; cp ~/.npmrc /tmp/secret");
        assert_usable(
            &home,
            |command| host.wrap(&command),
            "true",
            "",
            &["~/.npmrc", "/tmp/secret"],
        );
        let script = "cp /bin/true /tmp/true && /tmp/true";
        host.outside(script).failed(DENIED);
        host.inside_with(&[], script).quiet();
    }
}

#[test]
fn read_only_tmp() {
    let home = Home::new();
    let host = home.imitate("mount -t tmpfs -o ro none /tmp; mount -t tmpfs none /dev/shm");
    assert_usable(
        &home,
        |command| host.wrap(&command),
        "true",
        "",
        &["~/.npmrc"],
    );
}

#[test]
fn working_directory_and_home_under_tmp() {
    for user in User::all() {
        let home = Home::under("/tmp".as_ref(), user);
        home.write("../beside", CANARY);
        home.write("~/.bashrc", "rc\n");
        let expected = format!("{}\nrc\n", home.abs(""));
        assert_usable(
            &home,
            |command| command,
            "pwd; cat ~/.bashrc",
            &expected,
            &["~/.npmrc", "../beside"],
        );
    }
}

#[test]
fn mounts_that_the_user_may_not_enter() {
    let home = Home::new();
    let places = ["~/remote", "~/.cache/doc", "../volume", "mounted"]
        .map(|path| text(&home.mkdir(path)).to_owned());
    let host = home.imitate(
        &places
            .map(|place| format!("mount -t tmpfs -o mode=0 none {place}\n"))
            .concat(),
    );
    host.outside("ls ~/remote").failed(DENIED);
    assert_usable(
        &home,
        |command| host.wrap(&command),
        "! ls ~/remote 2> /dev/null",
        "",
        &["~/.npmrc"],
    );
}

/// Moves into a root that has the store, this test's files, and little else. `/lib*` stay for this machine's loader.
const NIXOS: &str = r#"
    top=$(dirname "$(dirname "$PWD")"); root=/tmp/root; mount -t tmpfs none /tmp; mkdir $root; mount -t tmpfs none $root
    mkdir -p $root/nix/store/system $root/run $root/etc $root/bin $root/tmp $root/dev $root/proc $root/usr/bin $root$top $root/old
    for dir in /dev /proc $top; do mount --rbind $dir $root$dir; done
    mount --rbind /usr $root/nix/store/system
    for dir in /lib*; do ln -s /nix/store/system$dir $root$dir; done
    ln -s /nix/store/system $root/run/current-system; ln -s /run/current-system/bin/sh $root/bin/sh
    ln -s /run/current-system/bin/env $root/usr/bin/env
    pivot_root $root $root/old; cd "$PWD"; hash -r; export PATH=/run/current-system/bin; mount -t tmpfs none /old"#;

#[test]
fn nixos_like_root() {
    for home in Home::each() {
        home.symlink("~/.nix-profile", "/nix/store/system");
        let host = home.imitate(NIXOS);
        let script =
            "test ! -e /usr/lib && command -v cat && /usr/bin/env ~/.nix-profile/bin/echo ran";
        assert_usable(
            &home,
            |command| host.wrap(&command),
            script,
            "/run/current-system/bin/cat\nran\n",
            &["~/.npmrc"],
        );
        assert_eq!(
            host.inside_with(&["--root", "minimal"], WORK).quiet(),
            "made\n"
        );
        assert_eq!(host.bellglass(&["doctor", "--json"]).json()["ok"], true);
    }
}

#[test]
fn wsl2_layout() {
    for home in Home::each() {
        let profile = "/mnt/c/Users/Ann Lee";
        home.write(format!("..{profile}/Documents/notes"), "notes\n");
        home.write("../mnt/wsl/resolv.conf", "nameserver 10.255.255.254\n");
        home.mkdir("../mnt/wslg/distro");
        let files = [
            format!("{profile}/.ssh/id_rsa"),
            format!("{profile}/AppData/Roaming/token"),
            "/run/WSL/1_interop".into(),
            "/mnt/wslg/runtime-dir/wayland-0".into(),
            "/mnt/wsl/docker-desktop/shared-sockets/docker.sock".into(),
        ];
        for path in &files {
            home.write(format!("..{path}"), CANARY);
        }
        // WSLg shows the distribution's root a second time.
        let host = home.imitate(
            "mount --bind ../mnt /mnt; mount --bind ../run /run; mount --rbind / /mnt/wslg/distro",
        );
        let mut secrets: Vec<_> = files.iter().map(|path| format!("'{path}'")).collect();
        secrets.push("/mnt/wslg/distro$HOME/.ssh/id_ed25519".into());
        let script = format!(
            "cat '{profile}/Documents/notes' /mnt/wsl/resolv.conf; echo ${{WSL_INTEROP-gone}}"
        );
        let on_host =
            |mut command: Command| host.wrap(command.env("WSL_INTEROP", "/run/WSL/1_interop"));
        let secrets: Vec<_> = secrets.iter().map(String::as_str).collect();
        assert_usable(
            &home,
            on_host,
            &script,
            "notes\nnameserver 10.255.255.254\ngone\n",
            &secrets,
        );
    }
}
