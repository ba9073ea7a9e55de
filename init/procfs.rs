//! Lists the processes in `/proc`.

use core::mem::offset_of;

use crate::abi::{self, Dirent64, Pid};
use crate::sys;

/// The number that `text` starts with, or 0.
pub fn leading_number(text: &[u8]) -> Pid {
    let digits = text.iter().take_while(|byte| byte.is_ascii_digit());
    digits.fold(0, |number: Pid, digit| {
        number
            .wrapping_mul(10)
            .wrapping_add(Pid::from(digit - b'0'))
    })
}

/// Calls `visit` with each process in `/proc`. False if it lists none.
pub fn each_pid(mut visit: impl FnMut(Pid)) -> bool {
    const RECLEN: usize = offset_of!(Dirent64, reclen);
    const NAME: usize = offset_of!(Dirent64, name);
    let Ok(proc) = sys::open(c"/proc", abi::O_RDONLY) else {
        return false;
    };
    let mut any = false;
    let mut buffer = [0u8; 2048];
    while let Ok(filled @ 1..) = sys::read_directory(proc, &mut buffer) {
        let mut records = &buffer[..filled];
        while records.len() > NAME {
            let pid = leading_number(&records[NAME..]);
            if pid != 0 {
                any = true;
                visit(pid);
            }
            let length = u16::from_ne_bytes([records[RECLEN], records[RECLEN + 1]]);
            records = &records[usize::from(length)..];
        }
    }
    sys::close(proc);
    any
}
