//! Starts sandboxes and the commands in them, talks to init, and tears them down.
//!
//! `start` is the pipeline that makes a sandbox, `spawn` starts a command in one, and `teardown` follows its end.

mod attach;
mod cache_warning;
pub(crate) mod command_spec;
mod guard_events;
mod guard_watcher;
mod guards;
pub(crate) mod init_conn;
pub(crate) mod instance;
pub(crate) mod launch_error;
mod outcome;
pub(crate) mod prewarm;
mod protected_files;
mod provision;
pub(crate) mod purpose;
pub(crate) mod resolve;
mod resources;
mod retry;
pub(crate) mod running;
mod secret_command;
pub(crate) mod session;
pub(crate) mod slot;
pub(crate) mod spawn;
mod start;
mod subreaper;
pub(crate) mod teardown;
mod template;
pub(crate) mod templates;
pub(crate) mod waiter;
pub(crate) mod warning;

pub(crate) use start::start;
