//! Finds and kills this process's children. For a subreaper, repeating that reaches every descendant.

use crate::sys::{self, Pid};

const HIGHEST_PID: Pid = 1 << 22;

/// The children that one pass met.
#[derive(Default)]
pub struct Found {
    pub living: usize,
    pub ended: usize,
}

/// Sends SIGKILL to every living child that is not `spared`. It reaps none: zombies count against the process limit,
/// so a fork loop runs out of room while it is being killed.
pub fn kill_children(spared: &[Pid]) -> Found {
    let mut found = Found::default();
    let visit = |found: &mut Found, pid: Pid| match sys::has_ended(Some(pid)) {
        Ok(_) if spared.contains(&pid) => {}
        Ok(true) => found.ended += 1,
        Ok(false) => {
            sys::kill(pid, sys::SIGKILL);
            found.living += 1;
        }
        Err(_) => {}
    };
    if !each_listed_pid(|pid| visit(&mut found, pid)) {
        // With no /proc, ask about each number. Pids start low in a new namespace, so widen only while none is met.
        let (mut first, mut last) = (2, 1 << 13);
        while found.living + found.ended == 0 && last <= HIGHEST_PID && sys::has_ended(None).is_ok()
        {
            (first..last).for_each(|pid| visit(&mut found, pid));
            (first, last) = (last, last * 2);
        }
    }
    found
}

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
pub fn each_listed_pid(mut visit: impl FnMut(Pid)) -> bool {
    const LENGTH_AT: usize = 16;
    const NAME_AT: usize = 19;
    let Ok(proc) = sys::open(c"/proc", sys::O_RDONLY) else {
        return false;
    };
    let mut any = false;
    let mut buffer = [0u8; 2048];
    while let Ok(filled @ 1..) = sys::read_directory(proc, &mut buffer) {
        let mut records = &buffer[..filled];
        while records.len() > NAME_AT {
            let pid = leading_number(&records[NAME_AT..]);
            if pid != 0 {
                any = true;
                visit(pid);
            }
            records = &records[usize::from(u16::from_ne_bytes([
                records[LENGTH_AT],
                records[LENGTH_AT + 1],
            ]))..];
        }
    }
    sys::close(proc);
    any
}
