//! The ways in and out of a sandbox that has a network namespace of its own: a filtering proxy, relays to the host and
//! published ports. The launch creates the listeners inside the namespace, and threads of the caller serve them.
#![forbid(unsafe_code)]

mod address;
mod allow;
mod body;
mod denied;
mod dial;
mod environment;
mod flow;
#[cfg(feature = "test-hooks")]
mod fuzz;
mod host;
mod http;
mod prepared;
mod proxy;
mod pump;
mod response;
mod services;
mod socket;
mod socks;
mod spec;
mod stop;
#[cfg(test)]
mod tests;
mod upstream;
mod workers;

#[cfg(feature = "test-hooks")]
pub(crate) use fuzz::fuzz;
pub(crate) use prepared::Prepared;
pub(crate) use services::Services;
pub(crate) use spec::{HostPattern, Publish, Relay, SpecError};

/// The network settings of a sandbox.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Network {
    /// `None` means no proxy; an empty list means a proxy that refuses every host.
    pub(crate) allow_hosts: Option<Vec<HostPattern>>,
    pub(crate) relays: Vec<Relay>,
    pub(crate) publish: Vec<Publish>,
}
