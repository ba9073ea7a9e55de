//! Ordinary work under the filter.

use super::{ROOMY, build_c, not_enforced};
use crate::support::{Home, have, have_tools};

#[test]
fn the_filter_is_on_by_default_and_can_be_turned_off() {
    let filters = "grep Seccomp_filters /proc/self/status | cut -f2";
    for home in Home::each() {
        let inherited: u32 = home.outside(filters).ok().trim().parse().unwrap();
        for (flags, on) in [(&[][..], true), (&["--seccomp", "false"], false)] {
            let (ran, report) = home.reported(flags, filters);
            assert_eq!(ran.quiet().trim(), (inherited + u32::from(on)).to_string());
            assert_eq!(report["layers"]["seccomp"], on);
            assert!(
                !on || !not_enforced(&report).contains("seccomp"),
                "{report}"
            );
        }
    }
}

const EVERYDAY_CALLS: &str = r#"
#include <fcntl.h>
#include <ifaddrs.h>
#include <mqueue.h>
#include <pthread.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/personality.h>
#include <sys/resource.h>
#include <sys/wait.h>
#define TRY(works) if (!(works)) return perror(#works), 1
static void *nothing(void *argument) { return argument; }
int main(int argc, char **argv) {
    pthread_t thread;
    pid_t child;
    char *command[] = {"true", 0}, message[8192];
    struct ifaddrs *interfaces;
    TRY(pthread_create(&thread, 0, nothing, 0) == 0 && pthread_join(thread, 0) == 0);
    TRY(posix_spawnp(&child, "true", 0, 0, command, 0) == 0 && wait(0) == child);
    mqd_t queue = mq_open("/queue", O_CREAT | O_RDWR, 0600, 0);
    TRY(queue != -1 && mq_send(queue, "hi", 2, 0) == 0 && mq_receive(queue, message, sizeof message, 0) == 2);
    TRY(mq_unlink("/queue") == 0);
    TRY(personality(ADDR_NO_RANDOMIZE) != -1);
    TRY(setpriority(PRIO_PROCESS, 0, 19) == 0);
    TRY(argc > 1 || getifaddrs(&interfaces) == 0);
    return puts("done") < 0;
}
"#;

#[test]
fn threads_spawning_queues_and_netlink_work() {
    if !have_tools(&["gcc"]) {
        return;
    }
    for home in Home::each() {
        build_c(&home, "-pthread", EVERYDAY_CALLS);
        assert_eq!(home.inside("./program").quiet(), "done\n");
    }
}

#[test]
fn a_32_bit_program_works_but_for_opening_sockets() {
    let home = Home::new();
    let runs_32_bit = "echo '#include <stdio.h>\nint main() {}' | gcc -m32 -xc - && ./a.out";
    if !have(
        home.outside(runs_32_bit).code == 0,
        "gcc-multilib and a kernel that runs 32-bit programs",
    ) {
        return;
    }
    build_c(&home, "-m32 -pthread", EVERYDAY_CALLS);
    assert_eq!(home.inside("./program without-sockets").quiet(), "done\n");

    let sockets = "#include <stdio.h>\n#include <sys/syscall.h>\n#include <unistd.h>\n\
        int main() { long args[] = {1, 1, 0};\n\
        printf(\"%d %d\", syscall(SYS_socket, 1, 1, 0) >= 0, syscall(SYS_socketcall, 1, args) >= 0); }";
    build_c(&home, "-m32", sockets);
    assert_eq!(home.outside("./program").ok(), "1 1");
    assert_eq!(home.inside("./program").ok(), "1 0");
    assert_eq!(
        home.inside_with(&["--seccomp", "false"], "./program").ok(),
        "1 1"
    );
}

#[test]
fn a_command_may_lower_its_own_priority_and_limits() {
    if !have_tools(&["ionice", "taskset", "chrt", "prlimit"]) {
        return;
    }
    let script = "ionice -c3 chrt -b 0 prlimit --nofile=99 nice -n 19 sh -c 'nice; ulimit -n' && prlimit -p 1 -n >/dev/null";
    assert_eq!(Home::new().inside(script).quiet(), "19\n99\n");
}

#[test]
fn lowering_the_own_groups_priority_does_not_affect_init() {
    if !have_tools(&["perl"]) {
        return;
    }
    let script =
        "perl -e '$was = getpriority(0, 1); setpriority(1, 0, 19); print getpriority(0, 1) - $was'";
    assert_eq!(Home::new().inside(script).quiet(), "0");
}

#[test]
fn gdb_stops_at_a_breakpoint() {
    if !have_tools(&["gcc", "gdb"]) {
        return;
    }
    let home = Home::new();
    build_c(
        &home,
        "-g",
        "int twice(int n) { return 2 * n; } int main() { return twice(21) != 42; }",
    );
    let ran = home.inside_with(
        ROOMY,
        "gdb -q -batch -ex 'break twice' -ex run -ex 'print twice' -ex continue ./program",
    );
    assert!(
        ran.ok().contains("twice (n=21)") && ran.stdout.contains("exited normally"),
        "{ran:#?}"
    );
    assert!(!ran.stderr.contains("randomization"), "{ran:#?}");
}

#[test]
fn strace_follows_forks() {
    if !have_tools(&["strace"]) {
        return;
    }
    for flag in ["", "--seccomp-bpf"] {
        let ran = Home::new().inside(&format!(
            "strace -f {flag} -e trace=execve sh -c '/bin/echo hi; true'"
        ));
        assert!(
            ran.ok() == "hi\n" && ran.stderr.contains(r#"execve("/bin/echo""#),
            "{ran:#?}"
        );
    }
}

#[test]
fn the_sanitizers_find_an_overflow_and_a_leak() {
    if !have_tools(&["gcc"]) {
        return;
    }
    let home = Home::new();
    let source = "#include <stdlib.h>\nint main(int argc, char **argv) { for (int i = 0; i < 9; i++) ((char *) malloc(2))[argc] = 0; }";
    build_c(&home, "-fsanitize=address", source);
    // Older runtimes crash at random where the kernel randomizes addresses widely.
    home.inside_with(ROOMY, "setarch -R ./program overflow")
        .failed("heap-buffer-overflow");
    home.inside_with(ROOMY, "setarch -R ./program")
        .failed("detected memory leaks");
}

#[test]
fn go_builds_and_runs_a_program() {
    if !have_tools(&["go"]) {
        return;
    }
    let home = Home::new();
    let source = r#"package main
import "os/exec"
func main() {
    done := make(chan []byte)
    go func() { out, _ := exec.Command("echo", "hi").Output(); done <- out }()
    print(string(<-done))
}"#;
    home.write("main.go", source);
    let ran = home.inside_with(ROOMY, "GOCACHE=/tmp/go CGO_ENABLED=1 go run main.go 2>&1");
    assert_eq!(ran.ok(), "hi\n");
}

#[test]
fn java_runs_threads_and_a_child() {
    if !have_tools(&["java"]) {
        return;
    }
    let home = Home::new();
    let source = r#"class Main { public static void main(String[] args) throws Exception {
        System.out.println(java.util.stream.IntStream.range(0, 100).parallel().sum());
        java.nio.channels.Selector.open().close();
        new ProcessBuilder("echo", "hi").inheritIO().start().waitFor();
    } }"#;
    home.write("Main.java", source);
    assert_eq!(
        home.inside_with(ROOMY, "java Main.java").quiet(),
        "4950\nhi\n"
    );
}

#[test]
fn node_runs_workers_files_and_a_child() {
    if !have_tools(&["node"]) {
        return;
    }
    let home = Home::new().with_env("UV_USE_IO_URING", "1");
    let source = r#"
        const worker = new (require("worker_threads").Worker)("require('fs').promises.writeFile('f', 'hi')", { eval: true });
        worker.on("exit", () => console.log(require("child_process").execSync("cat f").toString()));
        require("os").networkInterfaces();"#;
    home.write("main.js", source);
    assert_eq!(home.inside_with(ROOMY, "node main.js").quiet(), "hi\n");
}

#[test]
fn python_multiprocessing_works_with_every_start_method() {
    if !have_tools(&["python3"]) {
        return;
    }
    let home = Home::new();
    let source = r#"
import multiprocessing
if __name__ == "__main__":
    for method in ("fork", "spawn", "forkserver"):
        with multiprocessing.get_context(method).Pool(2) as pool:
            print(sum(pool.map(abs, range(-4, 0))))
"#;
    home.write("main.py", source);
    assert_eq!(
        home.inside_with(ROOMY, "python3 main.py").quiet(),
        "10\n10\n10\n"
    );
}
