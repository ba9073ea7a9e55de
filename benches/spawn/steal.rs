//! How much CPU time the hypervisor took during a measurement (steal time).

use std::fs;

/// Clock ticks of all CPUs since boot.
pub struct CpuTime {
    worked: u64,
    stolen: u64,
}

impl CpuTime {
    pub fn now() -> Option<Self> {
        let stat = fs::read_to_string("/proc/stat").ok()?;
        let ticks: Vec<u64> = stat
            .lines()
            .next()?
            .split_whitespace()
            .filter_map(|word| word.parse().ok())
            .collect();
        let [
            user,
            nice,
            system,
            _idle,
            _waiting,
            irq,
            soft_irq,
            stolen,
            ..,
        ] = ticks[..]
        else {
            return None;
        };
        Some(Self {
            worked: user + nice + system + irq + soft_irq,
            stolen,
        })
    }

    /// The stolen share of the time in which there was work to do, if it is enough to matter.
    pub fn stolen_since(&self, earlier: &Self) -> Option<f64> {
        let stolen = self.stolen.checked_sub(earlier.stolen)? as f64;
        Some(stolen / (stolen + self.worked.checked_sub(earlier.worked)? as f64))
            .filter(|share| *share >= 0.02)
    }
}
