//! Times candidates in interleaved rounds, so that all of them see the same machine load.

use std::time::{Duration, Instant};

use crate::Result;
use crate::report::Section;

/// How long to measure. Slow machines get fewer rounds, so that the whole table takes about as long everywhere.
#[derive(Clone, Copy)]
pub struct RunLength {
    pub time: Duration,
    pub min_rounds: usize,
}

/// Runs a command line one way, and gives the time that it took, or none if it failed.
pub type Runner = Box<dyn FnMut(&[&str]) -> Result<Option<Duration>>>;

pub struct Candidate {
    pub name: String,
    pub run: Runner,
    /// A slow candidate runs only once in this many rounds.
    pub stride: usize,
}

impl Candidate {
    pub fn new(name: &str, run: Runner) -> Self {
        Self {
            name: name.into(),
            run,
            stride: 1,
        }
    }

    pub fn every(self, stride: usize) -> Self {
        Self { stride, ..self }
    }
}

/// The time that `work` took, if it says that it succeeded.
pub fn timed(work: impl FnOnce() -> Result<bool>) -> Result<Option<Duration>> {
    let start = Instant::now();
    Ok(work()?.then(|| start.elapsed()))
}

/// Adds a row for each candidate's times on `command`. The order changes from round to round, since the kernel's
/// deferred clean-up after one candidate slows the next.
pub fn time_interleaved(
    section: &mut Section,
    mut candidates: Vec<Candidate>,
    command: &[&str],
    length: RunLength,
) -> Result<()> {
    let mut samples = vec![Vec::new(); candidates.len()];
    let mut order: Vec<usize> = (0..candidates.len()).collect();
    let mut random = 0x9e37_79b9_7f4a_7c15_u64;
    let start = Instant::now();
    for round in
        (0..).take_while(|&round| round <= length.min_rounds || start.elapsed() < length.time)
    {
        for last in (1..order.len()).rev() {
            random = random
                .wrapping_mul(6_364_136_223_846_793_005)
                .wrapping_add(1);
            order.swap(last, (random >> 33) as usize % (last + 1));
        }
        // The first round warms the caches.
        let counted = round.checked_sub(1);
        for &index in &order {
            let Candidate { name, run, stride } = &mut candidates[index];
            if counted.map_or(*stride == 1, |round| round % *stride == 0) {
                let time =
                    run(command)?.ok_or_else(|| format!("{name} failed to run {command:?}"))?;
                samples[index].extend(counted.map(|_| time.as_secs_f64() * 1e3));
            }
        }
    }
    for (candidate, samples) in candidates.iter().zip(samples) {
        section.add(&candidate.name, "ms", samples);
    }
    Ok(())
}
