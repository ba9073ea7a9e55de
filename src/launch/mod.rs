//! Carries out a plan, and decides nothing.
//!
//! The child that does the work shares the caller's memory until it executes init, so that a launch costs the same
//! from any size of heap. Whatever it calls must not allocate, lock, panic, or change its ids or dumpability.
//! `tests/no_allocation.rs` checks the first of these.

#![allow(unsafe_code)]

mod child;
mod clone;
mod cpus;
mod early_clone;
mod failure;
mod init_program;
mod notice;
mod process;
pub(crate) mod reopen;
pub(crate) mod restore;
mod stack;
mod start;
pub(crate) mod template;
mod tree;

pub(crate) use early_clone::EarlyClone;
pub(crate) use failure::{Failure, Step};
pub(crate) use process::Process;
pub(crate) use start::{Launched, launch};
