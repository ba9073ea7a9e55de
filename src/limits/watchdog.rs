//! A thread in the caller that samples a tree and ends it when it is over a limit.

use std::collections::HashMap;
use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use nix::time::{ClockId, clock_gettime};
use nix::unistd::Pid;

use super::memory::Meter;
use super::proc_scanner::ProcScanner;
use super::{Breach, Error, Tree, TreeLimits};
use crate::threads::spawn_builder_without_signals;

const SHORTEST_PAUSE: Duration = Duration::from_millis(10);
const USUAL_PAUSE: Duration = Duration::from_millis(25);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);
/// Pausing this many times as long as a sample took keeps the cost well under 1% of a core.
const PAUSE_PER_COST: u32 = 160;
/// A listing can miss a process that is just handing over to its child, so one empty sample proves little.
const EMPTY_SAMPLES_BEFORE_SLEEP: u32 = 3;
/// A tree that cannot be watched for this many samples, as when the caller is out of descriptors, is ended.
const FAILED_SAMPLES_BEFORE_KILL: u32 = 80;
const STACK_SIZE: usize = 256 * 1024;

/// While one of these lives the watchdog stays awake, even if the command it stands for has yet to appear.
#[derive(Clone, Debug, Default)]
pub(super) struct Vigil(Arc<()>);

/// It holds no lock, so a forked copy of the caller cannot find it locked.
#[derive(Default)]
struct Shared {
    stop: AtomicBool,
    /// Set for each new command, so that one that came and went between two samples is still noticed.
    woken: AtomicBool,
    asleep: AtomicBool,
    /// A command has started with all of init's hard limits.
    had_unlowered_command: AtomicBool,
    breach: OnceLock<Breach>,
    vigil: Vigil,
}

pub(super) struct Watchdog {
    shared: Arc<Shared>,
    thread: Option<JoinHandle<()>>,
    owner: Pid,
}

impl Watchdog {
    pub(super) fn start(limits: &TreeLimits, tree: Tree) -> Result<Self, Error> {
        let meter =
            (limits.memory_bytes > 0).then(|| Meter::new(limits.memory_bytes, tree.tmpfs_dirs));
        let sampler = Sampler {
            limits: *limits,
            scanner: ProcScanner::new(tree.proc_dir, tree.init_pid).map_err(Error::Unwatchable)?,
            meter: meter.transpose().map_err(Error::Unwatchable)?,
        };
        let shared = Arc::new(Shared::default());
        let theirs = Arc::clone(&shared);
        let builder = thread::Builder::new()
            .name("bellglass-watch".to_owned())
            .stack_size(STACK_SIZE);
        let thread =
            spawn_builder_without_signals(builder, move || watch(&theirs, sampler, &tree.kill))
                .map_err(Error::Thread)?;
        Ok(Self {
            shared,
            thread: Some(thread),
            owner: Pid::this(),
        })
    }

    pub(super) fn wake(&self, is_lowered: bool) -> Vigil {
        self.shared
            .had_unlowered_command
            .fetch_or(!is_lowered, Ordering::SeqCst);
        let vigil = self.shared.vigil.clone();
        self.shared.woken.store(true, Ordering::SeqCst);
        if self.shared.asleep.load(Ordering::SeqCst)
            && let Some(thread) = &self.thread
        {
            thread.thread().unpark();
        }
        vigil
    }

    pub(super) fn breach(&self) -> Option<Breach> {
        self.shared.breach.get().copied()
    }

    #[cfg(test)]
    pub(super) fn is_asleep(&self) -> bool {
        self.shared.asleep.load(Ordering::SeqCst)
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        let Some(thread) = self.thread.take() else {
            return;
        };
        // A forked copy of the caller has no such thread. The thread itself gets here if `kill` held the last handle.
        if self.owner != Pid::this() {
            return std::mem::forget(thread);
        }
        self.shared.stop.store(true, Ordering::SeqCst);
        thread.thread().unpark();
        if thread.thread().id() != thread::current().id() {
            let _ = thread.join();
        }
    }
}

fn watch(shared: &Shared, mut sampler: Sampler, kill: &dyn Fn()) {
    let (mut empty_samples, mut failed_samples) = (0, 0);
    let mut pace = Pace::new();
    loop {
        thread::park_timeout(pace.pause);
        if shared.stop.load(Ordering::SeqCst) {
            return;
        }
        let awaited = Arc::strong_count(&shared.vigil.0) > 1;
        let awaited = shared.woken.swap(false, Ordering::SeqCst) || awaited;
        let commands_are_lowered = !shared.had_unlowered_command.load(Ordering::SeqCst);
        let Ok(sample) = sampler.sample(awaited, commands_are_lowered) else {
            failed_samples += 1;
            if failed_samples == FAILED_SAMPLES_BEFORE_KILL {
                return kill();
            }
            continue;
        };
        if let Some(breach) = sample.breach {
            shared.breach.get_or_init(|| breach);
            return kill();
        }
        failed_samples = 0;
        empty_samples = if sample.is_empty {
            empty_samples + 1
        } else {
            0
        };
        pace.adapt(sample.fullness);
        if empty_samples == EMPTY_SAMPLES_BEFORE_SLEEP {
            sleep_until_woken(shared);
            (empty_samples, pace) = (0, Pace::new());
        }
    }
}

fn sleep_until_woken(shared: &Shared) {
    shared.asleep.store(true, Ordering::SeqCst);
    while !shared.woken.load(Ordering::SeqCst) && !shared.stop.load(Ordering::SeqCst) {
        thread::park();
    }
    shared.asleep.store(false, Ordering::SeqCst);
    if shared.stop.load(Ordering::SeqCst) {
        // The request to stop has used up its wake-up, and the next pause must not wait for another.
        thread::current().unpark();
    }
}

struct Sampler {
    limits: TreeLimits,
    scanner: ProcScanner,
    meter: Option<Meter>,
}

struct Sample {
    breach: Option<Breach>,
    /// How near the tree is to its nearest limit, from 0 to 1.
    fullness: f64,
    /// No command runs or is about to.
    is_empty: bool,
}

impl Sampler {
    fn sample(&mut self, command_awaited: bool, commands_are_lowered: bool) -> io::Result<Sample> {
        let pids = self.scanner.pids()?;
        let (mut tasks, mut memory) = (0, 0);
        if let Some(meter) = &mut self.meter {
            let mut processes = HashMap::with_capacity(pids.len());
            for &pid in &pids {
                processes.extend(self.scanner.process(pid)?.map(|process| (pid, process)));
            }
            tasks = processes.values().map(|process| process.threads).sum();
            memory = meter.read(&self.scanner, processes)?;
        } else {
            for &pid in &pids {
                tasks += self.scanner.threads(pid)?;
            }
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
            fraction(tasks, self.limits.guarded_tasks()),
        );
        Ok(Sample {
            breach: (memory > 1.0)
                .then_some(Breach::Memory)
                .or((tasks > 1.0).then_some(Breach::Processes)),
            fullness: memory.max(tasks),
            is_empty: !command_awaited
                && pids
                    .iter()
                    .all(|&pid| self.scanner.is_ours(pid, commands_are_lowered)),
        })
    }
}

/// Chooses the pause between samples: long enough to be cheap, but shorter when the tree is heading for a limit.
struct Pace {
    pause: Duration,
    last_sample: Instant,
    last_cpu_time: Duration,
    last_fullness: f64,
}

impl Pace {
    fn new() -> Self {
        Self {
            pause: USUAL_PAUSE,
            last_sample: Instant::now(),
            last_cpu_time: cpu_time(),
            last_fullness: 0.0,
        }
    }

    fn adapt(&mut self, fullness: f64) {
        let (now, cpu_time) = (Instant::now(), cpu_time());
        let cost = cpu_time.saturating_sub(self.last_cpu_time);
        let cheap = (cost * PAUSE_PER_COST).clamp(USUAL_PAUSE, LONGEST_PAUSE);
        let growth_per_second =
            (fullness - self.last_fullness) / (now - self.last_sample).as_secs_f64();
        // This is an error when the tree does not grow.
        let until_full = Duration::try_from_secs_f64((1.0 - fullness) / growth_per_second)
            .unwrap_or(Duration::MAX);
        let pause = cheap.min(until_full).max(SHORTEST_PAUSE).max(cost * 4);
        *self = Self {
            pause,
            last_sample: now,
            last_cpu_time: cpu_time,
            last_fullness: fullness,
        };
    }
}

fn cpu_time() -> Duration {
    clock_gettime(ClockId::CLOCK_THREAD_CPUTIME_ID)
        .map(Duration::from)
        .unwrap_or_default()
}
