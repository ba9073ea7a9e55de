//! Network access for a sandbox with its own network namespace: a filtering proxy, relays to the host, and published
//! ports. The launch creates the listeners inside the namespace, and threads of the caller serve them.
//!
//! `setup` validates the settings before the launch. `server` then accepts connections and passes each one to `proxy`
//! or `relay`, which copy its bytes with `transport`.

mod error;
#[cfg(any(test, bellglass_test_hooks))]
mod fuzz;
mod proxy;
mod relay;
#[cfg_attr(not(feature = "secrets"), path = "secrets/disabled.rs")]
mod secrets;
mod server;
mod setup;
mod state;
#[cfg(test)]
mod tests;
mod thread_pool;
mod transport;

#[cfg(any(test, bellglass_test_hooks))]
pub(crate) use fuzz::fuzz;
pub(crate) use secrets::Secrets;
pub(crate) use server::NetworkServer;
pub(crate) use setup::NetworkSetup;
