//! Who runs the command.

use nix::unistd::{Uid, getegid, geteuid};

/// Debian reserves this range and hands out none of it unasked.
const UNUSED_IDS: std::ops::Range<u32> = 61_234..62_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum User {
    /// The current user, or an id with no passwd entry when the tests run as root.
    Ordinary,
    Root,
}

impl User {
    /// Both users, or only the ordinary one when the tests cannot become root.
    pub fn all() -> Vec<User> {
        if super::have_root() {
            vec![User::Ordinary, User::Root]
        } else {
            vec![User::Ordinary]
        }
    }

    pub fn uid(self) -> u32 {
        match self {
            User::Root => 0,
            User::Ordinary if geteuid().is_root() => unused_id(),
            User::Ordinary => geteuid().as_raw(),
        }
    }

    pub fn gid(self) -> u32 {
        if geteuid().is_root() {
            self.uid()
        } else {
            getegid().as_raw()
        }
    }
}

fn unused_id() -> u32 {
    static ID: std::sync::OnceLock<u32> = std::sync::OnceLock::new();
    let unused = |id: &u32| !matches!(nix::unistd::User::from_uid(Uid::from_raw(*id)), Ok(Some(_)));
    *ID.get_or_init(|| {
        UNUSED_IDS
            .into_iter()
            .find(unused)
            .expect("an id without a passwd entry")
    })
}
