//! Parsers for git's config, index and repository layout. They hold no policy.
//!
//! An earlier command may have written any file that is read here, so none is trusted.

pub(crate) mod config;
pub(crate) mod config_syntax;
pub(crate) mod index;
pub(crate) mod index_format;
pub(crate) mod pattern;
mod program;
pub(crate) mod repository;
#[cfg(test)]
mod tests;
