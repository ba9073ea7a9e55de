//! A pty with a program on it, and helpers that type and read as a user would.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::{OpenOptionsExt, fchown};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use nix::fcntl::OFlag;
use nix::pty::{Winsize, posix_openpt, ptsname_r, unlockpt};
use nix::sys::termios::{Termios, tcgetattr};
use nix::unistd::{Pid, setsid};

use crate::support::*;

const PROMPT: &str = "<status ";
const TIMEOUT: Duration = Duration::from_secs(90);

pub struct Terminal {
    pub first_modes: Termios,
    master: Option<File>,
    /// Keeps the modes readable after the program has ended.
    slave: File,
    program: Child,
    /// What has been shown and not yet expected, without carriage returns.
    unread: String,
}

impl Terminal {
    /// Starts `command` as the leader of a new terminal's session.
    pub fn of(home: &Home, command: &mut Command) -> Terminal {
        let master =
            posix_openpt(OFlag::O_RDWR | OFlag::O_NOCTTY | OFlag::O_CLOEXEC | OFlag::O_NONBLOCK)
                .unwrap();
        unlockpt(&master).unwrap();
        let path = ptsname_r(&master).unwrap();
        let slave = File::options()
            .read(true)
            .write(true)
            .custom_flags(libc::O_NOCTTY)
            .open(path)
            .unwrap();
        fchown(&slave, Some(home.user().uid()), None).unwrap();
        set_size(&slave, 24, 200);
        let (first_modes, copy) = (tcgetattr(&slave).unwrap(), || slave.try_clone().unwrap());
        command
            .env("TERM", "vt100")
            .stdin(copy())
            .stdout(copy())
            .stderr(copy());
        // SAFETY: the closure makes only system calls, none of which takes a pointer.
        unsafe {
            command.pre_exec(|| {
                setsid()?;
                libc::ioctl(0, libc::TIOCSCTTY, 0);
                // The test runner may itself be a background job, which ignores keyboard signals.
                for signal in [
                    libc::SIGHUP,
                    libc::SIGINT,
                    libc::SIGQUIT,
                    libc::SIGTSTP,
                    libc::SIGTTIN,
                    libc::SIGTTOU,
                ] {
                    libc::signal(signal, libc::SIG_DFL);
                }
                Ok(())
            })
        };
        let (program, master) = (command.spawn().unwrap(), Some(OwnedFd::from(master).into()));
        Terminal {
            first_modes,
            master,
            slave,
            program,
            unread: String::new(),
        }
    }

    /// An interactive bash, in which `$BOX` is `prefix`.
    pub fn shell(home: &Home, prefix: &str) -> Terminal {
        let mut bash = home.command("bash");
        bash.args(["--norc", "-o", "pipefail"])
            .env("BOX", prefix)
            .env("PS1", format!("{PROMPT}$?>"));
        let mut terminal = Terminal::of(
            home,
            bash.env(
                "INPUTRC",
                home.write("../inputrc", "set enable-bracketed-paste off\n"),
            ),
        );
        terminal.until_prompt();
        terminal
    }

    fn look(&mut self) {
        let mut bytes = Vec::new();
        let _ = self.master.as_ref().unwrap().read_to_end(&mut bytes);
        self.unread
            .push_str(&String::from_utf8_lossy(&bytes).replace('\r', ""));
        if bytes.is_empty() {
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    /// Waits for `expected`, and returns what was shown before it.
    #[track_caller]
    pub fn read_to(&mut self, expected: &str) -> String {
        let start = Instant::now();
        loop {
            if let Some((before, after)) = self.unread.clone().split_once(expected) {
                self.unread = after.into();
                return before.into();
            }
            assert!(
                start.elapsed() < TIMEOUT,
                "no {expected:?} in {:?}",
                self.unread
            );
            self.look();
        }
    }

    #[track_caller]
    pub fn expect(&mut self, expected: &str) -> &mut Terminal {
        self.read_to(expected);
        self
    }

    #[track_caller]
    pub fn type_in(&mut self, keys: &str) -> &mut Terminal {
        let mut keys = keys.as_bytes();
        wait_until("the keys are taken", || {
            while let Ok(count @ 1..) = self.master.as_ref().unwrap().write(keys) {
                keys = &keys[count..];
            }
            keys.is_empty()
        });
        self
    }

    /// Types a line, and reads past its echo.
    #[track_caller]
    pub fn enter(&mut self, line: &str) -> &mut Terminal {
        self.type_in(&format!("{line}\r"))
            .expect(&format!("{line}\n"))
    }

    #[track_caller]
    pub fn until_prompt(&mut self) -> String {
        let shown = self.read_to(PROMPT);
        self.expect(">");
        shown
    }

    /// The status in the next prompt.
    #[track_caller]
    pub fn status(&mut self) -> i32 {
        self.expect(PROMPT).read_to(">").parse().unwrap()
    }

    /// What the shell shows for `line`.
    #[track_caller]
    pub fn run(&mut self, line: &str) -> String {
        self.enter(line).until_prompt()
    }

    pub fn resize(&mut self, rows: u16, columns: u16) -> &mut Terminal {
        set_size(&self.slave, rows, columns);
        self
    }

    pub fn modes(&self) -> Termios {
        tcgetattr(&self.slave).unwrap()
    }

    pub fn hang_up(&mut self) {
        self.master = None;
    }

    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.program.id() as i32)
    }

    #[track_caller]
    pub fn exit_code(&mut self) -> i32 {
        wait_until("the program has ended", || {
            self.program.try_wait().unwrap().is_some()
        });
        self.program
            .wait()
            .unwrap()
            .code()
            .expect("an exit, not a signal")
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.program.kill();
        let _ = self.program.wait();
    }
}

fn set_size(terminal: &File, ws_row: u16, ws_col: u16) {
    let size = Winsize {
        ws_row,
        ws_col,
        ws_xpixel: 0,
        ws_ypixel: 0,
    };
    // SAFETY: TIOCSWINSZ reads one `winsize`.
    let result = unsafe { libc::ioctl(terminal.as_raw_fd(), libc::TIOCSWINSZ, &raw const size) };
    assert_eq!(result, 0);
}
