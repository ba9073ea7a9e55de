//! The early clone, which creates the namespaces while the policy is resolved, protects as well as a sequential launch
//! and needs nothing more from the caller.

use crate::layers::kernel_abi;
use crate::support::*;

fn have_early_clone() -> bool {
    let is_free = std::fs::read_to_string("/proc/self/status")
        .unwrap()
        .contains("Seccomp:\t0")
        && rlimit::Resource::AS.get_soft().unwrap() == rlimit::INFINITY;
    have(
        std::thread::available_parallelism().unwrap().get() > 1,
        "two CPUs",
    ) && have(is_free, "freedom from seccomp and RLIMIT_AS")
}

#[test]
fn early_cloned_child_enforces_the_landlock_rules() {
    if !have_test_hooks()
        || !have_early_clone()
        || !have(kernel_abi() >= 2, "Landlock")
        || !have_tools(&["strace"])
    {
        return;
    }
    let home = Home::new().with_env("BELLGLASS_TEST_WRITABLE_MOUNTS", "1");
    home.outside("touch ../intruder && rm ../intruder").quiet();
    for profile in ["network", "workspace"] {
        let traced = format!(
            "strace -f -qq -o ../trace -e trace=clone,sched_setaffinity {} run --profile {profile} -- \
             sh -c 'touch allowed ../intruder'",
            text(binary())
        );
        // On a busy machine the early child may time out waiting for the plan.
        let was_ahead = (0..30).any(|_| {
            home.outside("rm -f allowed").quiet();
            home.outside(&traced).failed("Permission denied");
            assert!(home.exists("allowed") && !home.exists("../intruder"));
            let trace = home.read("../trace");
            trace.contains("sched_setaffinity") && trace.matches("CLONE_NEWUSER").count() == 1
        });
        assert!(was_ahead, "{}", home.read("../trace"));
    }
}

#[test]
fn command_finds_the_same_mounts_as_after_a_plain_launch() {
    if !have_early_clone() {
        return;
    }
    // Each file system is numbered by its first mount, so one that was mounted twice would show.
    let script = "awk '!($3 in seen) { seen[$3] = NR } { print seen[$3], $4, $5, $6, $NF }' /proc/self/mountinfo; ls /proc/self/fd";
    for home in Home::each() {
        for flags in [
            "",
            "--profile restricted",
            "--root minimal --tmp-mb 7",
            "--home-default-deny off",
        ] {
            home.write("script", script);
            let seen_after = |prefix| {
                home.outside(&format!(
                    "{prefix} {} run {flags} sh -s < script",
                    text(binary())
                ))
            };
            // A limit on address space disables the early clone.
            let (ahead, plain) = (seen_after(""), seen_after("ulimit -v 4000000;"));
            assert!(ahead.ok().contains(" /dev/shm "));
            assert_eq!(ahead.ok(), plain.ok(), "{flags}");
        }
    }
}

#[test]
fn outer_filter_that_kills_for_moving_a_thread_does_no_harm() {
    let home = Home::new();
    let moves = kill_for_call(
        home.command("taskset").args(["-c", "0", "true"]),
        libc::SYS_sched_setaffinity,
    )
    .status();
    assert_eq!(
        std::os::unix::process::ExitStatusExt::signal(&moves.unwrap()),
        Some(libc::SIGSYS)
    );
    kill_for_call(
        &mut home.sandboxed(&[], "true"),
        libc::SYS_sched_setaffinity,
    )
    .run()
    .quiet();
}

#[test]
fn caller_with_little_address_space_starts_no_early_clone_thread() {
    let home = Home::new();
    let script = format!(
        "ulimit -v 1000000; {} run -- sh -c 'touch started; exec sleep 60' &
         until [ -e started ]; do kill -0 $! || exit; sleep 0.05; done; awk '/VmPeak/ {{ print $2 }}' /proc/$!/status; kill $!",
        text(binary())
    );
    let peak_kb: u64 = home
        .outside(&format!("exec 2>&1; {script}"))
        .ok()
        .trim()
        .parse()
        .unwrap();
    assert!(peak_kb < 64 << 10, "{peak_kb}");
}
