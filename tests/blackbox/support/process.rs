//! Running a process under a deadline, and checking how it ended.

use std::fs;
use std::io::{Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::sys::stat::{Mode, fchmod};
use nix::unistd::Pid;

/// Only a hang should ever reach this, even on a busy machine. BELLGLASS_TEST_DEADLINE gives other seconds.
fn deadline() -> Duration {
    let seconds = std::env::var("BELLGLASS_TEST_DEADLINE");
    Duration::from_secs(seconds.map_or(240, |seconds| seconds.parse().unwrap()))
}

/// Polls until `condition` holds, and fails at the deadline.
#[track_caller]
pub fn wait_until(what: &str, condition: impl FnMut() -> bool) {
    assert!(holds_in_time(condition), "gave up waiting until {what}");
}

fn holds_in_time(mut condition: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !condition() {
        if start.elapsed() > deadline() {
            return false;
        }
        thread::sleep(
            (start.elapsed() / 10).clamp(Duration::from_micros(500), Duration::from_millis(50)),
        );
    }
    true
}

/// A word that no other test uses. It is also a valid argument for `sleep`: a little over ten minutes.
pub fn unique_word() -> String {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    format!(
        "600.{:07}{:05}",
        std::process::id(),
        NEXT.fetch_add(1, Ordering::Relaxed)
    )
}

/// The live processes whose command line holds `word`.
pub fn processes_with(word: &str) -> Vec<u32> {
    let pids = fs::read_dir("/proc")
        .unwrap()
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    pids.filter(|pid| {
        fs::read(format!("/proc/{pid}/cmdline"))
            .is_ok_and(|line| String::from_utf8_lossy(&line).contains(word))
    })
    .collect()
}

/// How a process ended.
#[derive(Debug)]
pub struct Ran {
    /// The exit status, or minus the signal that killed the process itself.
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    /// Asserts success and returns the standard output.
    #[track_caller]
    pub fn ok(&self) -> &str {
        assert_eq!(
            self.code, 0,
            "stdout:\n{}\nstderr:\n{}",
            self.stdout, self.stderr
        );
        &self.stdout
    }

    /// Like `ok`, and nothing was written to standard error.
    #[track_caller]
    pub fn quiet(&self) -> &str {
        assert_eq!(self.stderr, "", "{self:#?}");
        self.ok()
    }

    /// Asserts that the command started, and failed with `cause` on standard error.
    #[track_caller]
    pub fn failed(&self, cause: &str) {
        assert!(
            self.code != 0 && self.code != 125,
            "the command must start and fail: {self:#?}"
        );
        assert!(self.stderr.contains(cause), "expected {cause:?}: {self:#?}");
    }

    /// Asserts that bellglass refused to start, in one message that holds all of `words`.
    #[track_caller]
    pub fn refused(&self, words: &[&str]) {
        assert_eq!((self.code, self.stdout.as_str()), (125, ""), "{self:#?}");
        assert_eq!(self.messages().len(), 1, "{self:#?}");
        assert!(
            words.iter().all(|word| self.stderr.contains(word)),
            "expected {words:?}: {self:#?}"
        );
    }

    /// Asserts that exactly one of bellglass's own lines holds all of `words`.
    #[track_caller]
    pub fn said(&self, words: &[&str]) -> &Self {
        let matching = self
            .messages()
            .into_iter()
            .filter(|line| words.iter().all(|word| line.contains(word)));
        assert_eq!(
            matching.count(),
            1,
            "expected one message with {words:?}: {self:#?}"
        );
        self
    }

    /// bellglass's own lines.
    pub fn messages(&self) -> Vec<&str> {
        self.stderr
            .lines()
            .filter(|line| line.starts_with("bellglass:"))
            .collect()
    }

    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:#?}"))
    }
}

/// Runs a `Command` with its output captured.
pub trait Run {
    fn start(&mut self) -> Running;
    fn run_with_input(&mut self, input: &[u8]) -> Ran;

    #[track_caller]
    fn run(&mut self) -> Ran {
        self.start().finish()
    }
}

impl Run for Command {
    #[track_caller]
    fn start(&mut self) -> Running {
        let (stdout, stderr) = (
            Capture::new(|pipe| self.stdout(pipe)),
            Capture::new(|pipe| self.stderr(pipe)),
        );
        let spawned = self.spawn();
        // The command keeps its ends of the pipes open until they are replaced.
        self.stdout(Stdio::null()).stderr(Stdio::null());
        let mut child = spawned.unwrap_or_else(|error| panic!("cannot start {self:?}: {error}"));
        Running {
            stdin: child.stdin.take(),
            child,
            stdout,
            stderr,
        }
    }

    #[track_caller]
    fn run_with_input(&mut self, input: &[u8]) -> Ran {
        let mut running = self.stdin(Stdio::piped()).start();
        let (mut stdin, input) = (running.stdin.take().unwrap(), input.to_vec());
        thread::spawn(move || stdin.write_all(&input));
        running.finish()
    }
}

/// A process that was started. Dropping it kills it.
pub struct Running {
    /// Present if the command was given `Stdio::piped()`.
    pub stdin: Option<ChildStdin>,
    child: Child,
    stdout: Capture,
    stderr: Capture,
}

impl Running {
    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.pid() as i32), signal).unwrap();
    }

    /// Whether the standard output comes to hold `expected` before it ends.
    pub fn prints(&self, expected: &str) -> bool {
        holds_in_time(|| self.stdout.reader.is_finished() || self.stdout.text().contains(expected));
        self.stdout.text().contains(expected)
    }

    /// Waits until the standard output holds `expected`, and returns all of it so far.
    #[track_caller]
    pub fn wait_for(&self, expected: &str) -> String {
        self.prints(expected);
        let stdout = self.stdout.text();
        assert!(
            stdout.contains(expected),
            "no {expected:?} in {stdout:?}; stderr: {}",
            self.stderr.text()
        );
        stdout
    }

    /// Closes the input, then waits for the exit and for the end of both outputs.
    #[track_caller]
    pub fn finish(mut self) -> Ran {
        self.stdin = None;
        let ended = holds_in_time(|| {
            self.child.try_wait().unwrap().is_some()
                && self.stdout.reader.is_finished()
                && self.stderr.reader.is_finished()
        });
        let (stdout, stderr) = (self.stdout.text(), self.stderr.text());
        assert!(
            ended,
            "still running, or its output is still open\nstdout:\n{stdout}\nstderr:\n{stderr}"
        );
        let status = self.child.wait().unwrap();
        Ran {
            code: status
                .code()
                .or(status.signal().map(|signal| -signal))
                .unwrap(),
            stdout,
            stderr,
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

struct Capture {
    bytes: Arc<Mutex<Vec<u8>>>,
    reader: JoinHandle<()>,
}

impl Capture {
    fn new<T>(attach: impl FnOnce(std::io::PipeWriter) -> T) -> Capture {
        let (mut pipe, writer) = std::io::pipe().unwrap();
        // Otherwise another user could not reopen it as `/dev/stdout`.
        fchmod(&writer, Mode::from_bits_truncate(0o666)).unwrap();
        attach(writer);
        let bytes = Arc::new(Mutex::new(Vec::new()));
        let sink = Arc::clone(&bytes);
        let reader = thread::spawn(move || {
            let mut buffer = [0; 16 * 1024];
            while let Ok(count @ 1..) = pipe.read(&mut buffer) {
                sink.lock().unwrap().extend_from_slice(&buffer[..count]);
            }
        });
        Capture { bytes, reader }
    }

    fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes.lock().unwrap()).into_owned()
    }
}
