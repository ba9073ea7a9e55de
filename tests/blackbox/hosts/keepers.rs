//! A session's command must not pass anything on to later ones through its keeper.

use bellglass::{Sandbox, Settings};

use super::*;

#[test]
fn a_keeper_that_was_changed_serves_no_later_command() {
    as_caller(|home| {
        let session = Sandbox::new(Settings::default().workdir(home.work())).unwrap().session().unwrap();
        let run = |script: &str| session.command("sh").args(["-c", script]).output().unwrap();
        let look = "ulimit -a; nice; ionice; chrt -p $$ | cut -d: -f2; grep Cpus_allowed: /proc/self/status";
        let first = run(look).stdout;
        assert_eq!(run("echo $PPID").stdout, run("echo $PPID").stdout, "an unchanged keeper is used again");
        let changes = [
            "prlimit --fsize=0:0 --pid $PPID",
            "renice -n 19 -p $PPID",
            "ionice -c 3 -p $PPID",
            "chrt --idle -p 0 $PPID",
            "taskset -cp $(cut -d' ' -f39 /proc/self/stat) $PPID",
        ];
        for change in changes {
            assert!(run(change).status.success(), "{change}");
            assert_eq!(run(look).stdout, first, "{change}");
        }
        // This one takes the keeper, and the command with it.
        run("prlimit --nofile=3:3 --pid $PPID");
        assert_eq!(run(look).stdout, first);
    });
}

#[test]
fn the_c_librarys_own_signals_spare_the_keeper() {
    as_caller(|home| {
        let session = Sandbox::new(Settings::default().workdir(home.work())).unwrap().session().unwrap();
        for signal in [32, 33] {
            let mut child = session.command("sleep").arg("600").spawn().unwrap();
            child.signal(signal).unwrap();
            assert_eq!(child.wait().unwrap().exit_code, 128 + signal);
        }
    });
}
