//! Works out which setting would have helped a command that failed. No hint is given where the evidence is weak.
//!
//! To add a hint, give it a variant and its text in `hint`, and detect it in `access`, `limits` or `not_started`.
//! `choose` calls those, and the first hint that is found wins.

mod access;
mod choose;
mod context;
mod hint;
mod limits;
mod not_started;
mod parse;

pub(crate) use context::HintContext;
pub(crate) use not_started::StartFailure;
