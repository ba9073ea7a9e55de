//! The three profiles, the working directory and `scratch`.

use std::net::TcpListener;
use std::os::unix::fs::chown;
use std::path::Path;

use crate::support::*;

pub fn connect_to(server: &TcpListener) -> String {
    let port = server.local_addr().unwrap().port();
    format!("python3 -c 'import socket; socket.create_connection((\"127.0.0.1\", {port}))'")
}

#[test]
fn restricted_reads_the_working_directory_but_cannot_change_it() {
    for home in Home::each() {
        home.write("input", "data");
        let flags = ["--profile", "restricted"];
        assert_eq!(home.inside_with(&flags, "cat input").quiet(), "data");
        for change in [
            "touch new",
            "echo more >> input",
            "chmod 600 input",
            "mkdir directory",
            "rm input",
        ] {
            home.assert_denied(&flags, change, READ_ONLY);
        }
    }
}

#[test]
fn other_profiles_write_the_working_directory_as_the_caller() {
    for home in Home::each() {
        for (flags, file) in [
            (&["--profile", "workspace"][..], "a"),
            (&["--profile", "network"], "b"),
            (&[], "c"),
        ] {
            home.inside_with(flags, &format!("echo made > {file}"))
                .quiet();
            assert_eq!(home.read(file), "made\n");
            assert_eq!(
                home.outside(&format!("stat -c %u:%g {file}")).ok(),
                home.outside("stat -c %u:%g .").ok()
            );
        }
    }
}

#[test]
fn only_the_network_profile_reaches_the_hosts_loopback() {
    if !have_tools(&["python3"]) {
        return;
    }
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    for home in Home::each() {
        home.inside(&connect_to(&server)).quiet();
        for profile in ["restricted", "workspace"] {
            home.assert_denied(
                &["--profile", profile],
                &connect_to(&server),
                "Connection refused",
            );
        }
    }
}

#[test]
fn profiles_without_network_have_a_working_loopback() {
    if !have_tools(&["python3"]) {
        return;
    }
    let script = r#"python3 -c '
import socket
server = socket.create_server(("127.0.0.1", 0))
socket.create_connection(server.getsockname()).sendall(b"hello")
print(server.accept()[0].recv(5).decode())'"#;
    for profile in ["restricted", "workspace"] {
        assert_eq!(
            Home::new()
                .inside_with(&["--profile", profile], script)
                .quiet(),
            "hello\n"
        );
    }
}

#[test]
fn binds_and_scratch_stay_writable_under_restricted() {
    let home = Home::new();
    let (out, scratch) = (home.mkdir("../out"), home.mkdir("../scratch"));
    let flags = [
        "--profile",
        "restricted",
        "--bind",
        &format!("{}:rw", text(&out)),
        "--scratch",
        text(&scratch),
    ];
    home.inside_with(&flags, "echo 1 > ../out/f && echo 2 > ../scratch/f")
        .quiet();
    assert_eq!(
        (home.read("../out/f"), home.read("../scratch/f")),
        ("1\n".into(), "2\n".into())
    );
}

#[test]
fn working_directory_under_tmp_appears_alone_at_its_real_path() {
    for user in User::all() {
        let home = Home::under(Path::new("/tmp"), user);
        home.write("../neighbour", CANARY);
        assert_eq!(
            home.inside("touch made; pwd -P").quiet().trim_end(),
            home.abs("")
        );
        assert!(home.exists("made"));
        home.assert_denied(&[], "cat ../neighbour", ABSENT);
        home.assert_denied(&[], "cat ~/.ssh/id_ed25519", ABSENT);
    }
}

#[test]
fn working_directory_under_a_denied_dot_entry_appears_without_its_siblings() {
    let home = Home::new();
    let project = home.mkdir("~/.projects/site");
    home.write("~/.projects/other/notes", CANARY);
    let flags = ["--workdir", text(&project)];
    assert_eq!(
        home.inside_with(&flags, "touch made; pwd -P")
            .quiet()
            .trim_end(),
        text(&project)
    );
    assert!(home.exists("~/.projects/site/made"));
    home.assert_denied(&flags, "cat ~/.projects/other/notes", ABSENT);
}

#[test]
fn working_directory_named_through_a_symlink_appears_at_its_real_path() {
    let home = Home::new();
    let link = home.symlink("../link", "work");
    assert_eq!(
        home.inside_with(&["--workdir", text(&link)], "touch made; pwd -P")
            .quiet()
            .trim_end(),
        home.abs("")
    );
    assert!(home.exists("made"));
}

#[test]
fn chdir_moves_the_start_and_not_the_writable_root() {
    let home = Home::new();
    home.mkdir("sub");
    assert_eq!(
        home.inside_with(&["--chdir", "sub"], "touch ../top; pwd")
            .quiet()
            .trim_end(),
        home.abs("sub")
    );
    assert!(home.exists("top"));

    let elsewhere = home.mkdir("../elsewhere");
    home.inside_with(&["--chdir", text(&elsewhere)], "touch made")
        .failed(READ_ONLY);
    home.outside("cd ../elsewhere && touch made").ok();
}

#[test]
fn chdir_to_a_missing_or_hidden_directory_does_not_start_the_command() {
    let home = Home::new();
    for directory in [home.abs("missing"), home.abs("~/.ssh")] {
        home.inside_with(&["--chdir", &directory], "echo started")
            .refused(&[&directory]);
    }
}

#[test]
fn unusable_working_directory_or_scratch_is_refused() {
    for home in Home::each() {
        home.mkdir("~/.ssh/project");
        home.write("../file", "");
        home.symlink("../to-root", "/");
        home.symlink("../to-keys", "~/.ssh");
        for flag in ["--workdir", "--scratch"] {
            let refused = |path: &str, word: &str| {
                home.inside_with(&[flag, path], "echo started")
                    .refused(&[word])
            };
            refused("/", "\"/\"");
            refused(&home.abs("../to-root"), "/");
            refused(&home.abs("../missing"), "missing");
            refused(&home.abs("../file"), "file");
            refused(&home.abs("~/.ssh"), ".ssh");
            refused(&home.abs("~/.ssh/project"), ".ssh");
            refused(&home.abs("../to-keys"), ".ssh");
        }
        assert!(!home.exists("../missing"));
    }
}

#[test]
fn starting_in_the_root_directory_is_refused() {
    Home::new()
        .sandboxed(&[], "echo started")
        .current_dir("/")
        .run()
        .refused(&["workdir"]);
}

#[test]
fn working_directory_inside_a_hide_path_is_refused() {
    let home = Home::new();
    let project = home.mkdir("../private/project");
    home.inside_with(
        &["--workdir", text(&project), "--hide", "../private"],
        "echo started",
    )
    .refused(&["private"]);
}

#[test]
fn deleted_current_directory_is_named_as_the_cause() {
    let home = Home::new();
    home.mkdir("gone");
    let in_deleted = |args: &str| {
        home.outside(&format!(
            "cd gone; rmdir ../gone; exec {} {args}",
            text(binary())
        ))
    };
    in_deleted("run -- echo started").refused(&["directory"]);
    home.mkdir("gone");
    assert_eq!(
        in_deleted(&format!("run --workdir {} -- echo started", home.abs(""))).quiet(),
        "started\n"
    );
}

#[test]
fn only_the_callers_own_id_is_mapped() {
    for home in Home::each() {
        let (uid, gid) = (home.user().uid(), home.user().gid());
        let ids = home.inside("id -u; id -g; awk '{print $1, $3}' /proc/self/uid_map");
        assert_eq!(ids.quiet(), format!("{uid}\n{gid}\n{uid} 1\n"));
    }
}

#[test]
fn root_is_warned_that_another_users_directory_is_not_writable() {
    if !have_root() {
        return;
    }
    let home = Home::of(User::Root);
    chown(home.work(), Some(User::Ordinary.uid()), None).unwrap();
    home.inside("true").said(&[&home.abs("")]).ok();
    home.assert_denied(&[], "touch made", "Permission denied");
}

#[test]
fn scratch_outlives_the_run_and_receives_temporary_files() {
    for home in Home::each() {
        let scratch = home.mkdir("../scratch");
        let flags = ["--scratch", text(&scratch)];
        let made = home
            .inside_with(&flags, r#"f=$(mktemp); echo kept > "$f"; echo "$f""#)
            .quiet()
            .trim_end()
            .to_owned();
        assert_eq!(Path::new(&made).parent(), Some(&*scratch));
        assert_eq!(home.read(&made), "kept\n");
        assert_eq!(
            home.inside_with(&flags, &format!("cat {made}")).quiet(),
            "kept\n"
        );
    }
}

#[test]
fn working_directory_may_be_a_parent_of_the_current_one() {
    let home = Home::new();
    let deep = home.mkdir("src/deep");
    home.mkdir("out");
    let flags = [
        "--workdir",
        "../..",
        "--scratch",
        "../../out",
        "--protect",
        "../../src",
    ];
    home.sandboxed(&flags, "touch made out/made")
        .current_dir(deep)
        .run()
        .quiet();
    assert!(home.exists("made") && home.exists("out/made"));
}

#[test]
fn working_directory_may_be_tmp_itself() {
    let home = Home::new();
    home.mkdir("../tmp");
    home.imitate("mount --bind ../tmp /tmp")
        .inside_with(&["--workdir", "/tmp"], "touch made")
        .quiet();
    assert!(home.exists("../tmp/made"));
}
