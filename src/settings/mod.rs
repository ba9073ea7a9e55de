//! What was asked for, as plain data. One table of keys serves the config file, the flags and Python's keywords.

mod absolute;
mod bind;
mod builder;
mod choices;
mod complete;
mod data;
mod file;
pub(crate) mod keys;
pub(crate) mod network;
pub(crate) mod presets;
mod secret;
mod serialize;
mod value;

pub(crate) use absolute::{absolute_path, check_name};
pub use bind::Bind;
pub use choices::{Caches, HomeDeny, Isolation, Landlock, Preset, Profile, Root};
pub(crate) use data::CommandLimits;
pub use data::Settings;
#[cfg(any(test, bellglass_test_hooks))]
pub(crate) use file::parse as parse_file;
pub use value::Value;
pub(crate) use value::is_variable_name;
