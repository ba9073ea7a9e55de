//! Works out how a command ended, and which setting would have helped. No hint is given where the evidence is weak.
//!
//! To add a hint, give it a variant and its text in `hint`, and detect it in `access`, `limits` or `not_started`.
//! `outcome` calls those, and the first hint that is found wins.

mod access;
mod context;
mod hint;
mod limits;
mod not_started;
mod outcome;
mod stderr;

pub(crate) use context::Case;
