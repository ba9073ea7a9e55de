//! Parsers for git's config, index and repository layout. They hold no policy.
//!
//! An earlier command may have written any file that is read here, so none is trusted.

pub(crate) mod config;
pub(crate) mod index;
pub(crate) mod pattern;
pub(crate) mod repository;
