//! A thread in the caller that samples a tree and ends it when it is over a limit.

use std::collections::HashMap;
use std::io;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::time::{ClockId, clock_gettime};
use nix::unistd::Pid;

use super::error::LimitError;
use super::memory::MemoryEstimator;
use super::proc_scanner::ProcScanner;
use super::tree::{Breach, Tree, TreeLimits};
use crate::sys::spare_fd::with_spare_fd;
use crate::threads::spawn_builder_without_signals;

const SHORTEST_PAUSE: Duration = Duration::from_millis(10);
const USUAL_PAUSE: Duration = Duration::from_millis(25);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);
/// Pausing this many times as long as a sample took keeps the cost well under 1% of a core.
const PAUSE_PER_COST: u32 = 160;
/// A listing can miss a process that forks and exits meanwhile, so one empty sample proves little.
const EMPTY_SAMPLES_BEFORE_SLEEP: u32 = 3;
/// A tree that cannot be watched for this many samples, at the shortest pause, is ended.
const FAILED_SAMPLES_BEFORE_KILL: u32 = 3;
const STACK_SIZE: usize = 256 * 1024;

/// While one of these lives the watchdog stays awake, even if its command has not been forked yet.
#[derive(Clone, Debug, Default)]
pub(super) struct WakeLock(Arc<()>);

/// What the caller and the thread share. It has no mutex, which a forked copy of the caller could find locked.
#[derive(Default)]
struct WatchdogFlags {
    stop: AtomicBool,
    /// Set for each new command, so that one that came and went between two samples is still noticed.
    woken: AtomicBool,
    asleep: AtomicBool,
    /// A command has started with all of init's hard limits.
    had_command_with_init_rlimits: AtomicBool,
    /// The limit on tasks that is in force now.
    max_tasks: AtomicU64,
    breach: OnceLock<Breach>,
    wake_lock: WakeLock,
}

pub(super) struct Watchdog {
    flags: Arc<WatchdogFlags>,
    thread: Option<JoinHandle<()>>,
    owner: Pid,
}

impl Watchdog {
    pub(super) fn start(limits: &TreeLimits, tree: Tree) -> Result<Self, LimitError> {
        let scanner =
            ProcScanner::new(tree.proc_dir, tree.init_pid).map_err(LimitError::ProcUnreadable)?;
        let estimator = match limits.memory_bytes {
            0 => None,
            limit => Some(
                MemoryEstimator::new(limit, tree.tmpfs_dirs).map_err(LimitError::ProcUnreadable)?,
            ),
        };
        let sampler = Sampler {
            limits: *limits,
            scanner,
            estimator,
        };
        let flags = Arc::new(WatchdogFlags {
            max_tasks: limits.enforced_tasks().into(),
            ..WatchdogFlags::default()
        });
        let thread_flags = Arc::clone(&flags);
        let builder = thread::Builder::new()
            .name("bellglass-watch".to_owned())
            .stack_size(STACK_SIZE);
        let thread = spawn_builder_without_signals(builder, move || {
            watch(&thread_flags, sampler, &tree.kill)
        })
        .map_err(LimitError::Thread)?;
        Ok(Self {
            flags,
            thread: Some(thread),
            owner: Pid::this(),
        })
    }

    pub(super) fn wake(&self, has_lower_rlimit: bool) -> WakeLock {
        self.flags
            .had_command_with_init_rlimits
            .fetch_or(!has_lower_rlimit, Ordering::SeqCst);
        let wake_lock = self.flags.wake_lock.clone();
        self.flags.woken.store(true, Ordering::SeqCst);
        if self.flags.asleep.load(Ordering::SeqCst)
            && let Some(thread) = &self.thread
        {
            thread.thread().unpark();
        }
        wake_lock
    }

    pub(super) fn set_max_tasks(&self, max_tasks: u64) {
        self.flags.max_tasks.store(max_tasks, Ordering::SeqCst);
    }

    pub(super) fn breach(&self) -> Option<Breach> {
        self.flags.breach.get().copied()
    }

    #[cfg(test)]
    pub(super) fn is_asleep(&self) -> bool {
        self.flags.asleep.load(Ordering::SeqCst)
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        let Some(thread) = self.thread.take() else {
            return;
        };
        // A forked copy of the caller has no such thread.
        if self.owner != Pid::this() {
            return std::mem::forget(thread);
        }
        self.flags.stop.store(true, Ordering::SeqCst);
        thread.thread().unpark();
        // The thread itself gets here if `kill` held the last handle, and cannot join itself.
        if thread.thread().id() != thread::current().id() {
            let _ = thread.join();
        }
    }
}

fn watch(flags: &WatchdogFlags, mut sampler: Sampler, kill: &dyn Fn()) {
    let (mut empty_samples, mut failed_samples) = (0, 0);
    let mut interval = SampleInterval::new();
    loop {
        thread::park_timeout(interval.pause);
        if flags.stop.load(Ordering::SeqCst) {
            return;
        }
        let has_wake_lock = Arc::strong_count(&flags.wake_lock.0) > 1;
        let command_pending = flags.woken.swap(false, Ordering::SeqCst) || has_wake_lock;
        let all_have_lower_rlimit = !flags.had_command_with_init_rlimits.load(Ordering::SeqCst);
        sampler.limits.max_tasks = flags.max_tasks.load(Ordering::SeqCst);
        let sample = match sampler.sample_in_any_table(command_pending, all_have_lower_rlimit) {
            Ok(sample) => sample,
            Err(error) => {
                failed_samples += 1;
                if failed_samples == FAILED_SAMPLES_BEFORE_KILL {
                    let cause = Errno::try_from(error).unwrap_or(Errno::EIO);
                    flags.breach.get_or_init(|| Breach::Unwatched(cause));
                    return kill();
                }
                interval.pause = SHORTEST_PAUSE;
                continue;
            }
        };
        if let Some(breach) = sample.breach {
            flags.breach.get_or_init(|| breach);
            return kill();
        }
        failed_samples = 0;
        empty_samples = if sample.is_empty {
            empty_samples + 1
        } else {
            0
        };
        interval.adapt(sample.usage);
        if empty_samples == EMPTY_SAMPLES_BEFORE_SLEEP {
            sleep_until_woken(flags);
            (empty_samples, interval) = (0, SampleInterval::new());
        }
    }
}

fn sleep_until_woken(flags: &WatchdogFlags) {
    flags.asleep.store(true, Ordering::SeqCst);
    while !flags.woken.load(Ordering::SeqCst) && !flags.stop.load(Ordering::SeqCst) {
        thread::park();
    }
    flags.asleep.store(false, Ordering::SeqCst);
    if flags.stop.load(Ordering::SeqCst) {
        // The loop above consumed the unpark that came with `stop`. Restore it, so the next park returns at once.
        thread::current().unpark();
    }
}

struct Sampler {
    limits: TreeLimits,
    scanner: ProcScanner,
    estimator: Option<MemoryEstimator>,
}

struct Sample {
    breach: Option<Breach>,
    /// The largest fraction of any limit that is in use.
    usage: f64,
    /// No command runs or is about to.
    is_empty: bool,
}

impl Sampler {
    /// Takes a sample, also when the caller has no descriptor left.
    fn sample_in_any_table(
        &mut self,
        command_pending: bool,
        all_have_lower_rlimit: bool,
    ) -> io::Result<Sample> {
        match self.sample(command_pending, all_have_lower_rlimit) {
            Err(error) if error.raw_os_error() == Some(libc::EMFILE) => {
                let tmpfs = self.estimator.iter().flat_map(MemoryEstimator::held_fds);
                let held: Vec<_> = tmpfs.chain([self.scanner.held_fd()]).collect();
                with_spare_fd(&held, || {
                    self.sample(command_pending, all_have_lower_rlimit)
                })
            }
            result => result,
        }
    }

    fn sample(&mut self, command_pending: bool, all_have_lower_rlimit: bool) -> io::Result<Sample> {
        let pids = self.scanner.pids()?;
        let (mut tasks, mut memory) = (0, 0);
        if let Some(estimator) = &mut self.estimator {
            let mut processes = HashMap::with_capacity(pids.len());
            for &pid in &pids {
                processes.extend(self.scanner.process(pid)?.map(|process| (pid, process)));
            }
            tasks = processes.values().map(|process| process.threads).sum();
            memory = estimator.read(&self.scanner, processes)?;
        } else {
            for &pid in &pids {
                tasks += self.scanner.threads(pid)?;
            }
        }
        if (1..tasks).contains(&self.limits.max_tasks) {
            // A session has a subreaper for each command that runs or has left a process, and those are not counted.
            let mut helpers = 0u64;
            for &pid in &pids {
                helpers += u64::from(self.scanner.is_init_or_helper(pid, all_have_lower_rlimit)?);
            }
            tasks = tasks.saturating_sub(helpers.saturating_sub(self.limits.helper_tasks.max(1)));
        }
        let fraction = |used: u64, limit: u64| {
            if limit == 0 {
                0.0
            } else {
                used as f64 / limit as f64
            }
        };
        let (memory, tasks) = (
            fraction(memory, self.limits.memory_bytes),
            fraction(tasks, self.limits.max_tasks),
        );
        let breach = if memory > 1.0 {
            Some(Breach::Memory)
        } else if tasks > 1.0 {
            Some(Breach::Processes)
        } else {
            None
        };
        Ok(Sample {
            breach,
            usage: memory.max(tasks),
            is_empty: !command_pending
                && pids.iter().all(|&pid| {
                    matches!(
                        self.scanner.is_init_or_helper(pid, all_have_lower_rlimit),
                        Ok(true)
                    )
                }),
        })
    }
}

/// Chooses the pause between samples: long enough to be cheap, but shorter when the tree is heading for a limit.
struct SampleInterval {
    pause: Duration,
    last_sample: Instant,
    last_cpu_time: Duration,
    last_usage: f64,
}

impl SampleInterval {
    fn new() -> Self {
        Self {
            pause: USUAL_PAUSE,
            last_sample: Instant::now(),
            last_cpu_time: cpu_time(),
            last_usage: 0.0,
        }
    }

    fn adapt(&mut self, usage: f64) {
        let (now, cpu_time) = (Instant::now(), cpu_time());
        let cost = cpu_time.saturating_sub(self.last_cpu_time);
        let cheap = (cost * PAUSE_PER_COST).clamp(USUAL_PAUSE, LONGEST_PAUSE);
        let growth_per_second = (usage - self.last_usage) / (now - self.last_sample).as_secs_f64();
        // The conversion fails when usage is not growing.
        let until_full =
            Duration::try_from_secs_f64((1.0 - usage) / growth_per_second).unwrap_or(Duration::MAX);
        let pause = cheap.min(until_full).max(SHORTEST_PAUSE).max(cost * 4);
        *self = Self {
            pause,
            last_sample: now,
            last_cpu_time: cpu_time,
            last_usage: usage,
        };
    }
}

fn cpu_time() -> Duration {
    clock_gettime(ClockId::CLOCK_THREAD_CPUTIME_ID)
        .map(Duration::from)
        .unwrap_or_default()
}
