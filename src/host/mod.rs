//! Every read of the host that shapes a policy, a plan or a hint.
//!
//! Reads made through a [`Snapshot`] are recorded, so that a [`StalenessCheck`] can tell later whether they would still
//! give the same answers. The free functions record nothing.
//!
//! A read that gives no answer is [`Unknown`]. A free function returns that as its error. A snapshot keeps it, and
//! [`Snapshot::if_known`] then discards whatever was worked out from the snapshot.

mod caller;
pub(crate) mod cgroups;
mod entry;
mod file;
pub(crate) mod kernel;
mod liveness;
mod lookup;
mod machine;
mod mounts;
pub(crate) mod own_files;
mod owners;
mod path_map;
mod reach;
mod remote;
mod search;
mod snapshot;
mod staleness;
mod stamp;
pub(crate) mod state_dirs;
#[cfg(test)]
mod tests;
mod unknown;
mod users;

pub(crate) use caller::{Caller, CallerState, Environment};
pub(crate) use entry::{Entry, FileKind, Meta};
pub(crate) use file::read_file;
pub(crate) use liveness::Outage;
#[cfg(feature = "cli")]
pub(crate) use liveness::time_for_probes;
pub(crate) use lookup::{End, Lookup, lookup};
pub(crate) use machine::Host;
pub(crate) use mounts::{MountWatch, read_only_mounts, remote_mounts};
pub(crate) use owners::ForeignFiles;
pub(crate) use path_map::{PathMap, ancestors, joined, parent, rest_below};
pub(crate) use search::{Choice, Search, SearchHit};
pub(crate) use snapshot::Snapshot;
pub(crate) use staleness::StalenessCheck;
#[cfg(feature = "cli")]
pub(crate) use unknown::Unknown;
pub(crate) use unknown::is_answer;
