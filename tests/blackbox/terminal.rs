//! `run` and `session exec` on a real pty, typed into an interactive shell.

mod pty;

use nix::sys::signal::{Signal, kill};
use nix::sys::termios::LocalFlags;
use nix::unistd::Pid;

use crate::sessions::{Named, children_of, descendants_of, status_field};
use crate::support::*;
use pty::Terminal;

/// Runs `test` for both subcommands. In its shell, `$BOX COMMAND` runs a command in a sandbox.
fn both_ways(test: impl Fn(&Home, &mut Terminal)) {
    let bellglass = text(binary());
    let home = Home::new();
    println!("with run");
    test(
        &home,
        &mut Terminal::shell(&home, &format!("{bellglass} run")),
    );
    let session = Named::start(&[]);
    println!("with session exec");
    test(
        &session.home,
        &mut Terminal::shell(&session.home, &format!("{bellglass} session exec main")),
    );
}

fn state_of(word: &str, program: &str) -> Option<(u32, char)> {
    processes_with(word).into_iter().find_map(|pid| {
        let status = std::fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
        Some((
            pid,
            status
                .split_once(&format!("({program}) "))?
                .1
                .chars()
                .next()?,
        ))
    })
}

#[track_caller]
fn wait_for_state(word: &str, program: &str, state: char) -> Pid {
    let mut pid = 0;
    wait_until(&format!("{program} is in state {state}"), || {
        state_of(word, program)
            .inspect(|found| pid = found.0)
            .is_some_and(|found| found.1 == state)
    });
    Pid::from_raw(pid as i32)
}

#[test]
fn the_terminal_is_the_sandboxes_own() {
    both_ways(|_, terminal| {
        let devices = "sh -c 'stat -L -c %d /dev/stdin /dev/stdout /dev/stderr'";
        let host = terminal.run(devices).lines().next().unwrap().to_owned();
        let inside = terminal.run(&format!("$BOX {devices}"));
        assert_eq!(
            inside
                .lines()
                .filter(|device| device.parse::<u64>().is_ok() && *device != host)
                .count(),
            3
        );
        assert_eq!(
            terminal.run("$BOX sh -c 'test -t 0 -a -t 1 -a -t 2 && test -c $(tty); echo $?'"),
            "0\n"
        );
        assert_eq!(
            terminal
                .run("$BOX sh -c 'echo a >/dev/tty; echo b >/dev/stdout' </dev/null 2>/dev/null"),
            "a\nb\n"
        );
        assert_eq!(
            terminal.run("$BOX sh -c 'echo $TERM; ls /proc/$$/fd | cat; exit 7' | head -4"),
            "vt100\n0\n1\n2\n"
        );
    });
}

#[test]
fn it_works_for_root_and_without_a_controlling_terminal() {
    for home in Home::each() {
        let mut terminal = Terminal::shell(&home, &format!("{} run", text(binary())));
        for wrapper in ["", "setsid -w"] {
            terminal.enter(&format!(
                "{wrapper} $BOX sh -c 'echo $((6*7)); read word </dev/tty; echo $word$word; exit 3'"
            ));
            terminal.expect("42").type_in("ab\r").expect("abab");
            assert_eq!(terminal.status(), 3);
        }
    }
}

#[test]
fn redirected_streams_stay_byte_exact() {
    both_ways(|home, terminal| {
        let bytes: Vec<u8> = (0..=255).cycle().take(300_000).collect();
        home.write("bytes", &bytes);
        assert_eq!(
            terminal.run(
                "$BOX cat bytes >a; cat bytes | $BOX cat | cat >b; $BOX sh -c 'cat >&2' <bytes 2>c"
            ),
            ""
        );
        for copy in ["a", "b", "c"] {
            assert!(std::fs::read(home.path(copy)).unwrap() == bytes, "{copy}");
        }
    });
}

#[test]
fn all_output_is_shown_before_the_exit() {
    both_ways(|_, terminal| {
        let expected: String = (1..=40_000).map(|number| format!("{number}\n")).collect();
        assert!(terminal.run("$BOX seq 40000") == expected);
        assert!(terminal.run("$BOX seq 40000 </dev/null") == expected);
    });
}

#[test]
fn a_large_paste_arrives_whole() {
    both_ways(|_, terminal| {
        terminal
            .enter("$BOX sh -c 'stty raw -echo; echo $((6*7)); head -c 200000 | tr -cd x | wc -c'");
        terminal
            .expect("42")
            .type_in(&"xy".repeat(100_000))
            .expect("100000");
    });
}

#[test]
fn a_line_and_an_end_of_input_that_were_typed_ahead_arrive() {
    both_ways(|home, terminal| {
        terminal.enter("echo $((6*7)); until test -e go; do sleep 0.01; done; $BOX wc -c");
        terminal.expect("42").type_in("abc\r\x04").expect("abc\n");
        home.write("go", "");
        assert_eq!(terminal.until_prompt(), "4\n");
    });
}

#[test]
fn ctrl_c_reaches_the_command_and_what_it_runs() {
    both_ways(|_, terminal| {
        for redirection in ["", "</dev/null", "</dev/null >/dev/null 2>&1"] {
            let word = unique_word();
            terminal.enter(&format!(
                "$BOX sh -c 'trap \"exit 9\" INT; sleep {word}' {redirection}"
            ));
            wait_for_state(&word, "sleep", 'S');
            assert_eq!(terminal.type_in("\x03").status(), 9, "{redirection}");
        }
    });
}

#[test]
fn ctrl_z_stops_the_job_and_fg_continues_it() {
    both_ways(|_, terminal| {
        for (before, after) in [
            ("", ""),
            ("", "</dev/null"),
            ("", "| cat"),
            ("sh -c '", "; exit'"),
            ("", "<&- &>/dev/null"),
        ] {
            let word = unique_word();
            terminal.enter(&format!("{before}$BOX sleep {word} {after}"));
            wait_for_state(&word, "sleep", 'S');
            terminal.type_in("\x1a").expect("Stopped").until_prompt();
            wait_for_state(&word, "sleep", 'T');
            wait_for_state(&word, "bellglass", 'T');
            terminal.enter("fg");
            wait_for_state(&word, "sleep", 'S');
            assert_eq!(terminal.type_in("\x03").status(), 130, "{after}");
        }
    });
}

#[test]
fn ctrl_z_stops_a_command_whose_program_is_still_being_looked_for() {
    let home = Home::new();
    // Each lookup follows 30 long links, and fails.
    for step in 0..30 {
        home.symlink(
            format!("slow{step}"),
            format!("{}slow{}", "./".repeat(2000), step + 1),
        );
    }
    let slow_path = format!("PATH={}{PATH}", "slow0:".repeat(5000));
    let mut terminal = Terminal::shell(&home, &format!("{} run --env {slow_path}", text(binary())));
    terminal.enter("$BOX sh -c 'read word; exit 5'");
    let shell = terminal.pid();
    let in_command = |field| {
        let third = (0..3).fold(vec![shell], |above, _| {
            above.into_iter().flat_map(children_of).collect()
        });
        third.first().and_then(|pid| status_field(pid, field))
    };
    wait_until("the search has begun", || {
        in_command("SigBlk").is_some_and(|mask| mask.trim_matches('0').is_empty())
    });
    terminal.type_in("\x1a").expect("Stopped").until_prompt();
    assert_eq!(
        in_command("Name").unwrap(),
        "bellglass-init",
        "it has not executed yet"
    );
    std::fs::remove_file(home.path("slow0")).unwrap();
    assert_eq!(terminal.enter("fg").type_in("ab\r").status(), 5);
}

#[test]
fn ctrl_z_stops_a_command_that_the_session_has_not_yet_confirmed() {
    let session = Named::start(&[]);
    let prefix = format!("{} session exec main --timeout 600", text(binary()));
    let (mut terminal, word) = (Terminal::shell(&session.home, &prefix), unique_word());
    let daemon = session.daemon();
    kill(daemon, Signal::SIGSTOP).unwrap();
    terminal.enter(&format!("$BOX sleep {word}"));
    // The thread that watches the timeout starts just before the request is sent.
    wait_until("the client waits for the daemon", || {
        state_of(&word, "bellglass").is_some_and(|(pid, _)| {
            status_field(pid, "Threads").is_some_and(|count| count == "2")
                && status_field(pid, "State").is_some_and(|state| state.starts_with('S'))
        })
    });
    terminal.type_in("\x1a").expect("^Z");
    kill(daemon, Signal::SIGCONT).unwrap();
    terminal.expect("Stopped").until_prompt();
    wait_until("the command has stopped", || {
        descendants_of(daemon)
            .into_iter()
            .any(|pid| status_field(pid, "State").as_deref() == Some("T"))
    });
    terminal.enter("fg");
    wait_for_state(&word, "sleep", 'S');
    assert_eq!(terminal.type_in("\x03").status(), 130);
}

#[test]
fn a_program_that_is_missing_is_named() {
    both_ways(|_, terminal| {
        terminal
            .enter("$BOX no-such-program")
            .expect("bellglass:")
            .expect("no-such-program");
        assert_eq!(terminal.status(), 127);
        assert_eq!(terminal.run("$BOX echo next"), "next\n");
    });
}

#[test]
fn a_shell_inside_has_job_control() {
    both_ways(|_, terminal| {
        let word = unique_word();
        terminal
            .enter("$BOX env PS1='in$((6*7)) ' bash --norc")
            .expect("in42");
        terminal.enter(&format!("sleep {word}"));
        wait_for_state(&word, "sleep", 'S');
        terminal
            .type_in("\x1a")
            .expect("Stopped")
            .expect("in42")
            .enter("fg");
        wait_for_state(&word, "sleep", 'S');
        terminal.type_in("\x03").expect("in42").enter("exit");
        assert_eq!(terminal.status(), 130);
    });
}

#[test]
fn a_command_that_stops_itself_stops_the_job_unless_that_would_stop_its_limits() {
    let home = Home::new();
    let mut terminal = Terminal::shell(&home, &format!("{} run", text(binary())));
    assert_eq!(
        terminal
            .enter("$BOX sh -c 'kill -STOP $$; exit 5'")
            .status(),
        148
    );
    assert_eq!(terminal.enter("fg").status(), 5);

    terminal
        .enter("$BOX --timeout 600 sh -c 'echo $((6*7)); read answer; kill -STOP $$; exit 5'")
        .expect("42");
    assert_eq!(terminal.type_in("\x1b[1;1R\r").status(), 5);
    let has_watchdog = home.reported(&["--total-memory-mb", "100"], "true").1["layers"]["tree_limits"]
        == "watchdog";
    terminal.enter("$BOX --total-memory-mb 100 sh -c 'kill -STOP $$; exit 5'");
    assert_eq!(terminal.status(), if has_watchdog { 5 } else { 148 });

    terminal
        .enter("$BOX --timeout 600 sh -c 'echo $((6*7)); read line'")
        .expect("42");
    assert_eq!(terminal.type_in("\x1a").status(), 148);
}

#[test]
fn the_size_is_passed_on_and_followed() {
    both_ways(|_, terminal| {
        terminal.enter(
            "$BOX sh -c 'trap \"stty size; exit\" WINCH; stty size; while sleep 0.02; do :; done'",
        );
        terminal.expect("24 200").resize(50, 132).expect("50 132");
    });
}

/// The shell here is not interactive, since one that is would repair the modes itself.
#[test]
fn the_modes_are_restored_however_it_ends() {
    let session = Named::start(&[]);
    let ends = [
        Signal::SIGTERM,
        Signal::SIGHUP,
        Signal::SIGQUIT,
        Signal::SIGALRM,
        Signal::SIGABRT,
        Signal::SIGUSR1,
    ];
    for (index, signal) in ends.into_iter().enumerate() {
        let way: &[&str] = if index % 2 == 0 {
            &["run"]
        } else {
            &["session", "exec", "main"]
        };
        let mut command = session.home.bellglass(way);
        let mut terminal = Terminal::of(
            &session.home,
            command.args(["sh", "-c", "stty raw; echo up; exec sleep 600"]),
        );
        terminal.expect("up");
        assert!(!terminal.modes().local_flags.contains(LocalFlags::ICANON));
        kill(terminal.pid(), signal).unwrap();
        assert_eq!(terminal.exit_code(), 128 + signal as i32);
        assert_eq!(terminal.modes(), terminal.first_modes);
    }
    let mut terminal = Terminal::of(
        &session.home,
        &mut session.command(&[], "echo up; sleep 600"),
    );
    terminal.expect("up");
    kill(session.daemon(), Signal::SIGKILL).unwrap();
    assert_eq!(
        (terminal.exit_code(), terminal.modes()),
        (125, terminal.first_modes.clone())
    );
}

#[test]
fn the_modes_are_restored_for_a_stop() {
    if !have_tools(&["dash"]) {
        return;
    }
    let home = Home::new();
    let mut terminal = Terminal::of(&home, home.command("dash").env("PS1", "out> "));
    // With `exec`, since dash hangs, sandbox or not, if Ctrl-Z meets it in the middle of a vfork.
    terminal.expect("out> ").enter(&format!(
        "{} run sh -c 'stty -echo; echo $((6*7)); exec head -1'",
        text(binary())
    ));
    terminal.expect("42").type_in("\x1a").expect("out> ");
    assert_eq!(terminal.modes(), terminal.first_modes);
    terminal.enter("fg");
    wait_until("the keyboard is taken again", || {
        terminal.modes() != terminal.first_modes
    });
    terminal
        .type_in("later\r")
        .expect("later\n")
        .expect("out> ");
    assert_eq!(terminal.modes(), terminal.first_modes);
}

#[test]
fn a_pager_keeps_the_keyboard_and_its_modes() {
    if !have_tools(&["less"]) {
        return;
    }
    both_ways(|home, terminal| {
        // The sandbox starts only when the pager has set its modes.
        home.write(
            "job",
            "seq 1000 1999; until test -e done; do sleep 0.02; done; touch ended",
        );
        terminal
            .enter("(until stty -a | grep -q -- -icanon; do sleep 0.02; done; $BOX sh job) | less");
        terminal.expect("1022");
        let modes_of_less = terminal.modes();
        for line in 1023..1060 {
            terminal.type_in("j").expect(&line.to_string());
        }
        home.write("done", "");
        wait_until("the command has ended", || home.exists("ended"));
        terminal.type_in("G").expect("1999").expect("END");
        assert_eq!(terminal.modes(), modes_of_less);
        assert_eq!(terminal.type_in("q").status(), 0);
    });
}

#[test]
fn a_command_in_a_pipeline_gets_the_keyboard_when_it_asks() {
    both_ways(|_, terminal| {
        terminal
            .enter("$BOX sh -c 'echo $((6*7)); read word; echo $word$word' | tr a b")
            .expect("42\n");
        assert_eq!(terminal.type_in("ax\r").until_prompt(), "ax\nbxbx\n");

        terminal
            .enter("$BOX bash -c 'echo $((6*7)); read -t 200 word; echo $word$word' | cat")
            .expect("42\n");
        assert_eq!(
            terminal.type_in("poll\r").until_prompt(),
            "poll\npollpoll\n"
        );

        terminal.enter("echo | $BOX sh -c 'echo $((6*7)); exec </dev/tty; stty -echo; read secret; echo ${#secret}'");
        terminal.expect("42\n");
        wait_until("the echo is off", || {
            !terminal.modes().local_flags.contains(LocalFlags::ECHO)
        });
        assert_eq!(terminal.type_in("hunter2\r").until_prompt(), "7\n");
    });
}

#[test]
fn a_background_job_takes_no_input_until_it_is_in_the_foreground() {
    both_ways(|_, terminal| {
        // The shell prints the job's pid, which a bare number could match.
        terminal
            .enter("$BOX sh -c 'echo up$((6*7)); read word; echo got $word$word' &")
            .expect("up42");
        for number in 0..5 {
            terminal
                .enter(&format!("echo $((100+{number}))"))
                .expect(&format!("10{number}\n"))
                .until_prompt();
        }
        assert!(terminal.run("jobs").contains("Running"));
        terminal
            .enter("fg")
            .expect("got $word$word")
            .enter("ab")
            .expect("got abab");
    });
}

#[test]
fn a_hang_up_ends_the_command() {
    both_ways(|_, terminal| {
        let word = unique_word();
        terminal
            .enter(&format!(
                "$BOX sh -c 'trap \"\" HUP; echo $((6*7)); cat' {word}"
            ))
            .expect("42");
        terminal.hang_up();
        wait_until("the command has ended", || processes_with(&word).is_empty());
    });
}

#[test]
fn what_the_terminal_showed_feeds_the_hint() {
    both_ways(|_, terminal| {
        let shown = terminal.run("$BOX dd if=/dev/zero of=/dev/null bs=400M count=1");
        assert!(
            shown
                .lines()
                .any(|line| line.starts_with("bellglass:") && line.contains("memory_mb")),
            "{shown}"
        );
    });
}

#[test]
fn a_signal_ends_it_while_the_screen_takes_no_output() {
    let (home, word) = (Home::new(), unique_word());
    let mut terminal = Terminal::of(&home, &mut home.bellglass(&["run", "yes", &word]));
    wait_for_state(&word, "yes", 'S');
    // One for the command, and one for the output that is still to be shown.
    wait_until("bellglass has ended", || {
        kill(terminal.pid(), Signal::SIGTERM).is_ok() && processes_with(&word).is_empty()
    });
    assert_eq!(
        (terminal.exit_code(), terminal.modes()),
        (143, terminal.first_modes.clone())
    );
}

#[test]
fn a_command_that_reads_gets_the_keys_that_a_busy_pager_does_not_read() {
    both_ways(|_, terminal| {
        terminal
            .enter("stty -icanon; $BOX sh -c 'echo $((6*7)); read word; echo $word$word' | cat");
        terminal.expect("42\n").type_in("ab\r").expect("abab");
    });
}

#[test]
fn it_works_without_namespaces_too() {
    let flags = ["--isolation", "landlock"];
    if !have(
        Home::new().inside_with(&flags, "true").code == 0,
        "a Landlock that can isolate by itself",
    ) {
        return;
    }
    let session = Named::start(&flags);
    let mut terminal = Terminal::shell(&session.home, text(binary()));
    let host = terminal.run("tty");
    for way in ["run --isolation landlock", "session exec main"] {
        terminal.enter(&format!(
            "$BOX {way} sh -c 'tty; echo $((6*7)) >/dev/tty; read word; echo $word$word'"
        ));
        let own = terminal.read_to("42");
        assert!(own.contains("/dev/pts/") && !own.contains(&host), "{own}");
        terminal.type_in("\x1a").expect("Stopped").until_prompt();
        assert_eq!(
            terminal.enter("fg").type_in("ab\r").expect("abab").status(),
            0
        );
    }
}
