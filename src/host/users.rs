//! The home directories that the user database names.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use nix::errno::Errno;
use nix::unistd::{Uid, User};

use super::unknown::{Unknown, is_answer};

const PASSWD: &str = "/etc/passwd";
const STEP: &str = "look up a user in";
const NAME_FIELD: usize = 0;
const UID_FIELD: usize = 2;
const HOME_FIELD: usize = 5;

pub(super) fn home_of_uid(uid: u32) -> Result<Option<PathBuf>, Unknown> {
    // Cached: NSS may need a network round trip, and an account's home rarely moves.
    static FIRST_ANSWER: OnceLock<(u32, Option<PathBuf>)> = OnceLock::new();
    if let Some((_, home)) = FIRST_ANSWER.get().filter(|(first, _)| *first == uid) {
        return Ok(home.clone());
    }
    let found = User::from_uid(Uid::from_raw(uid));
    let home = confirmed(found, UID_FIELD, &uid.to_string())?;
    FIRST_ANSWER.get_or_init(|| (uid, home.clone()));
    Ok(home)
}

pub(super) fn home_of_name(name: &str) -> Result<Option<PathBuf>, Unknown> {
    confirmed(User::from_name(name), NAME_FIELD, name)
}

/// glibc reports what its last source said, so "no such user" may mean that it could not read the file.
fn confirmed(
    found: nix::Result<Option<User>>,
    field: usize,
    value: &str,
) -> Result<Option<PathBuf>, Unknown> {
    match found {
        Ok(Some(user)) => return Ok(Some(user.dir)),
        // getpwuid(3) lists these two among the ways to say "not found".
        Ok(None) | Err(Errno::ESRCH | Errno::EBADF) => {}
        Err(cause) if is_answer(cause) => {}
        Err(cause) => return Err(Unknown::new(STEP, PASSWD, cause)),
    }
    let table = match std::fs::read(PASSWD) {
        Ok(table) => table,
        Err(cause) => return Unknown::check(STEP, Path::new(PASSWD), &cause).map(|()| None),
    };
    Ok(table.split(|&byte| byte == b'\n').find_map(|line| {
        let column = |index| line.split(|&byte| byte == b':').nth(index);
        let home = column(HOME_FIELD).filter(|_| column(field) == Some(value.as_bytes()))?;
        Some(OsStr::from_bytes(home).into())
    }))
}
