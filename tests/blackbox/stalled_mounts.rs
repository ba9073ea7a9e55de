//! FUSE mounts that never answer, stall or are disconnected.

use crate::support::{Home, with_fuse};

#[test]
fn test_server_answers_stalls_recovers_and_disconnects() {
    with_fuse(|mounts| {
        let home = Home::new();
        home.write("nas/dir/file", "text");
        let nas = mounts.never_answering(&home.path("nas"));
        assert_eq!(home.outside("timeout 0.1 ls nas").code, 124);
        nas.recover();
        assert_eq!(home.outside("ls nas; cat nas/*/*").ok(), "dir\ntext");
        nas.fail_with(libc::ESTALE);
        home.outside("ls nas").failed("Stale file handle");
        nas.stall();
        let script = "cat nas/dir/file > ../read 2>&1 & sleep 0.1; cat ../read";
        assert_eq!(home.outside(script).ok(), "");
        nas.recover();
        crate::support::wait_until("the read ends", || home.read("../read") == "text");
        nas.disconnect();
        home.outside("ls nas").failed("not connected");
    });
}
