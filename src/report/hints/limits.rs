//! Hints for a command that a limit ended, or probably made fail.

use std::ffi::OsString;

use super::context::HintContext;
use super::hint::Hint;
use super::parse::mentions;
use crate::api::outcome::{Outcome, Reason};

/// What programs say when an allocation or a mapping is refused, in lower case.
const OUT_OF_MEMORY: &[&str] = &[
    "memoryerror",
    "cannot allocate memory",
    "out of memory",
    "memory allocation of",
    "memory allocation failed",
    "memory exhausted",
    "bad_alloc",
    "failed to map segment",
    "could not reserve enough space",
    "could not allocate",
    "failed to reserve",
    "insufficient memory",
    "fatal process oom",
];
const NO_MORE_PROCESSES: &[&str] = &[
    "cannot fork",
    "can't fork",
    "fork: retry",
    "fork: resource temporarily unavailable",
];
/// A thread needs a stack as well as a process slot, so either limit may be at fault.
const NO_MORE_THREADS: &[&str] = &[
    "can't start new thread",
    "failed to spawn thread",
    "unable to create thread",
    "unable to create native thread",
    "pthread_create",
];

/// Runtimes that reserve far more address space than they use, with the megabytes below which they fail.
const ADDRESS_SPACE_NEEDS: &[(&[&str], u64)] = &[
    (
        &[
            "java", "javac", "mvn", "gradle", "gradlew", "kotlinc", "scala",
        ],
        4096,
    ),
    (&["node", "npm", "npx", "yarn", "pnpm", "tsc"], 768),
    (&["cargo", "rustc"], 512),
    (
        &["bun", "bunx", "deno", "claude", "gemini", "opencode"],
        8192,
    ),
];

/// The names of the programs that a command line starts, those in a shell's `-c` script included.
pub(super) fn programs(words: &[OsString]) -> Vec<String> {
    let is_script_flag = |word: &OsString| {
        word.to_str()
            .is_some_and(|word| word.starts_with('-') && word.ends_with('c'))
    };
    let is_shell = words[0].to_string_lossy().ends_with("sh");
    let script = words
        .windows(2)
        .find(|pair| is_shell && is_script_flag(&pair[0]))
        .map(|pair| pair[1].to_string_lossy());
    let line = script.unwrap_or_else(|| {
        words
            .iter()
            .map(|word| word.to_string_lossy())
            .collect::<Vec<_>>()
            .join(" ")
            .into()
    });
    let is_prefix = |word: &&str| {
        word.contains('=')
            || [
                "exec",
                "env",
                "/usr/bin/env",
                "time",
                "nice",
                "nohup",
                "eval",
                "then",
                "do",
            ]
            .contains(word)
    };
    let commands = line.split(|letter| is_shell && "\n;|&(".contains(letter));
    let first_words =
        commands.filter_map(|command| command.split_whitespace().find(|word| !is_prefix(word)));
    first_words
        .filter_map(|word| {
            word.trim_matches(['\'', '"'])
                .rsplit('/')
                .next()
                .map(str::to_owned)
        })
        .collect()
}

impl HintContext<'_> {
    /// The kernel checks the limit on its clock ticks, so the time that it reports falls short on a busy machine.
    /// Half of the limit therefore counts.
    pub(crate) fn used_up_cpu(&self, outcome: &Outcome) -> bool {
        let limit = self.limits.cpu_seconds.min(self.hard_cpu_seconds);
        limit != 0 && outcome.cpu_ms >= limit as f64 * 500.0
    }

    pub(super) fn limit_reached(&self, reason: Reason) -> Option<Hint> {
        let limits = self.limits;
        match reason {
            Reason::Timeout => Some(Hint::Timeout(limits.timeout)),
            Reason::CpuLimit => Some(Hint::CpuLimit {
                seconds: limits.cpu_seconds,
            }),
            Reason::MemoryLimit => Some(Hint::MemoryLimit {
                megabytes: self.tree_limits.memory_bytes >> 20,
            }),
            Reason::ProcessLimit => Some(Hint::ProcessLimit {
                max_procs: limits.max_procs,
            }),
            _ => None,
        }
    }

    /// The kernel does not report hitting an rlimit, so this guesses from the exit status, the resource usage, the
    /// programs' names and `errors`, which is in lower case.
    pub(super) fn limit_suspected(&self, outcome: &Outcome, errors: &str) -> Option<Hint> {
        let limits = self.limits;
        let child_was_killed =
            outcome.exit_code == 128 + libc::SIGKILL || errors.contains("killed");
        let has_nproc_limit = limits.max_procs != 0 && !self.tree_limits.tasks_need_enforcer;
        if outcome.reason == Reason::Exited && child_was_killed && self.used_up_cpu(outcome) {
            self.limit_reached(Reason::CpuLimit)
        } else if has_nproc_limit && mentions(errors, NO_MORE_PROCESSES) {
            self.limit_reached(Reason::ProcessLimit)
        } else if limits.memory_mb != 0 && self.looks_short_of_address_space(outcome, errors) {
            Some(Hint::AddressSpace {
                megabytes: limits.memory_mb,
            })
        } else if has_nproc_limit && mentions(errors, NO_MORE_THREADS) {
            self.limit_reached(Reason::ProcessLimit)
        } else {
            None
        }
    }

    fn looks_short_of_address_space(&self, outcome: &Outcome, errors: &str) -> bool {
        /// The stack that a thread reserves by default.
        const STACK_MB: u64 = 8;
        let limits = self.limits;
        let signal = outcome.exit_code - 128;
        if mentions(errors, OUT_OF_MEMORY) {
            return true;
        } else if mentions(errors, NO_MORE_THREADS) {
            return limits.max_procs == 0 || limits.memory_mb / STACK_MB < limits.max_procs;
        } else if matches!(
            // Exit codes 126 and 127, and signals that come from outside.
            signal,
            -2 | -1 | libc::SIGHUP | libc::SIGINT | libc::SIGKILL | libc::SIGPIPE | libc::SIGTERM
        ) {
            return false;
        }
        let programs = programs(self.words);
        let needs_more = |(names, needed): &(&[&str], u64)| {
            limits.memory_mb < *needed && programs.iter().any(|name| names.contains(&name.as_str()))
        };
        let was_nearly_full = outcome.max_rss_kb / 1024 >= limits.memory_mb.saturating_mul(3) / 4;
        let aborted_silently = matches!(signal, libc::SIGABRT | libc::SIGTRAP)
            && errors.is_empty()
            && outcome.max_rss_kb >= 8 << 10;
        let has_crashed = matches!(
            signal,
            libc::SIGABRT | libc::SIGTRAP | libc::SIGSEGV | libc::SIGILL | libc::SIGBUS
        ) || mentions(errors, &["sigabrt", "sigsegv"]);
        // The JVM alone says so on stdout, and exits with 1.
        let suspects = match has_crashed {
            true => ADDRESS_SPACE_NEEDS,
            false if errors.is_empty() && outcome.exit_code == 1 => &ADDRESS_SPACE_NEEDS[..1],
            false => &[],
        };
        suspects.iter().any(needs_more) || was_nearly_full || aborted_silently
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_words_in_the_place_of_a_program_count() {
        let programs =
            |words: &[&str]| super::programs(&words.iter().map(Into::into).collect::<Vec<_>>());
        assert_eq!(programs(&["/usr/bin/env", "A=1", "java"]), ["java"]);
        assert_eq!(programs(&["grep", "node", "a;java"]), ["grep"]);
        assert_eq!(
            programs(&["bash", "-lc", "echo java && X=1 exec /bin/node x"]),
            ["echo", "node"]
        );
    }
}
