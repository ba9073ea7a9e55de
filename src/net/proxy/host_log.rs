//! A log of the hosts that were denied, or contacted. It is bounded, because the sandbox controls what goes into it.

use std::collections::VecDeque;

use crate::net::proxy::rules::allow_list::WEB_PORTS;
use crate::settings::network::Endpoint;

pub(in crate::net) const MAX_HOSTS: usize = 100;

#[derive(Default)]
pub(in crate::net) struct HostLog {
    count: usize,
    /// Each host with the sequence number of its latest entry, oldest first.
    latest: VecDeque<(String, usize)>,
}

impl HostLog {
    pub(in crate::net) fn record(&mut self, target: &Endpoint) {
        let entry = entry_for(target);
        self.latest.retain(|(known, _)| *known != entry);
        if self.latest.len() == MAX_HOSTS {
            self.latest.pop_front();
        }
        self.latest.push_back((entry, self.count));
        self.count += 1;
    }

    pub(in crate::net) fn count(&self) -> usize {
        self.count
    }

    pub(in crate::net) fn since(&self, count: usize) -> Vec<String> {
        self.latest
            .iter()
            .filter(|(_, number)| *number >= count)
            .map(|(entry, _)| entry.clone())
            .collect()
    }
}

/// The entry of `allow_hosts` that would list `target`.
pub(in crate::net) fn entry_for(target: &Endpoint) -> String {
    if WEB_PORTS.contains(&target.port) {
        target.host.to_string()
    } else {
        target.to_string()
    }
}
