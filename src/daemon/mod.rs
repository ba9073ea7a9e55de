//! Named sessions, which outlive the process that started them. A daemon owns each one, and serves a socket in a
//! directory that only its user can enter and that every sandbox hides.

mod accept_pool;
mod client;
mod command_handle;
mod error;
#[cfg(any(test, bellglass_test_hooks))]
mod fuzz;
mod name;
mod peer;
mod registry;
mod serve;
mod server;
mod wire;

pub(crate) use client::{DaemonConn, list};
pub(crate) use command_handle::{CommandEvent, CommandHandle};
#[cfg(any(test, bellglass_test_hooks))]
pub(crate) use fuzz::fuzz;
pub(crate) use name::SessionName;
pub(crate) use server::start;
pub(crate) use wire::{ExecRequest, Stream};
