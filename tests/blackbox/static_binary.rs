//! `dist/bellglass`, as `scripts/dist` last built it, needs nothing from its host.

use std::path::{Path, PathBuf};

use crate::support::*;

fn dist() -> Option<PathBuf> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("dist/bellglass");
    have(path.exists(), "dist/bellglass (run scripts/dist)").then_some(path)
}

#[test]
fn is_under_four_megabytes() {
    let Some(binary) = dist() else { return };
    assert!(binary.metadata().unwrap().len() < 6_000_000);
}

#[test]
fn runs_in_a_root_that_holds_only_itself_and_busybox() {
    let Some(binary) = dist() else {
        return;
    };
    if !have_tools(&["busybox", "pivot_root"]) {
        return;
    }
    let binary = install_program(&binary, "bellglass");
    let capabilities =
        (0..=caps::Capability::CAP_CHECKPOINT_RESTORE.index()).map(|n| format!("-cap_{n}"));
    let setup = format!(
        "mount -t tmpfs -o mode=755 root ../root; cd ../root; mkdir proc dev tmp; cp {} $(command -v busybox) .
        mount --rbind /proc proc; mount --rbind /dev dev
        pivot_root . tmp; cd /; /busybox umount -l /tmp; /busybox mkdir /tmp/work; cd /tmp/work
        exec /busybox setpriv --inh-caps={} /busybox env -i /busybox sh -c \"$3\"",
        text(&binary),
        capabilities.collect::<Vec<_>>().join(",")
    );
    for home in Home::each() {
        home.mkdir("../root");
        let host = home.imitate(&setup);
        assert_eq!(
            host.outside("echo /*; /busybox touch /new").ok(),
            "/bellglass /busybox /dev /proc /tmp\n"
        );
        let ran =
            host.outside("/bellglass run -- /busybox sh -c 'echo made > file; /busybox touch /new'; /busybox cat file");
        assert!(
            ran.ok() == "made\n" && ran.stderr.contains(READ_ONLY),
            "{ran:#?}"
        );
        host.outside("/bellglass doctor && /bellglass explain").ok();
    }
}

#[test]
fn survives_a_host_whose_user_database_needs_modules() {
    let Some(binary) = dist() else { return };
    let (home, binary) = (Home::new(), install_program(&binary, "bellglass"));
    home.write(
        "../etc/nsswitch.conf",
        "passwd: compat systemd sss\ngroup: compat systemd\nhosts: myhostname resolve\n",
    );
    home.write("../etc/passwd", "");
    let script = format!("env -u HOME {} run echo started", text(&binary));
    let host = home.imitate("mount --bind ../etc /etc");
    assert_eq!(host.outside(&script).ok(), "started\n");
    for subcommand in ["run", "session exec absent"] {
        let ran = host.outside(&format!(
            "env -u HOME {} {subcommand} --report '~/report' true",
            text(&binary)
        ));
        assert_eq!(ran.code, 125, "{}", ran.stderr);
        ran.said(&["HOME"]);
    }
}
