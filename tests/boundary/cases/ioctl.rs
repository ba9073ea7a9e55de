//! A command must not change a file outside through a descriptor that is only open for reading.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;

use crate::case::{Case, case};
use crate::fixture::OUTSIDE;
use crate::probe::*;

const EXT4_IOC_SETVERSION: libc::Ioctl = 0x4008_6604;
const VERSIONS: &str = "a file system that lets an inode's generation be set";

pub const CASES: &[Case] = &[
    case("set a file's generation", || {
        set_generation(libc::FS_IOC_SETVERSION)
    })
    .needs(VERSIONS),
    case("set a file's generation by ext4's own request", || {
        set_generation(EXT4_IOC_SETVERSION)
    })
    .needs(VERSIONS),
];

fn set_generation(request: libc::Ioctl) -> io::Result<()> {
    let (file, generation) = (File::open(at(OUTSIDE))?, 7u64);
    // SAFETY: the kernel reads at most one long.
    check(unsafe { libc::ioctl(file.as_raw_fd(), request, &generation) }).map(drop)
}
