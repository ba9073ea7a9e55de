//! The fuzz target for everything that a daemon or its client parses.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use super::name::SessionName;
use super::registry::SessionRecord;
use super::wire::{ClientMessage, DaemonMessage, decode};
use crate::stdio::pty::TerminalSetup;

/// Gives `data` to every decoder, as it is and behind its true length.
pub(crate) fn fuzz(data: &[u8]) {
    for bytes in [data, &[&(data.len() as u32).to_ne_bytes(), data].concat()] {
        if let Ok(ClientMessage::Exec(exec)) = decode(bytes) {
            let _ = exec.terminal.map(TerminalSetup::from);
        }
        let _ = decode::<DaemonMessage>(bytes);
    }
    let _ = serde_json::from_slice::<SessionRecord>(data);
    if SessionName::parse(OsStr::from_bytes(data)).is_ok() {
        assert!(
            !data.contains(&b'/') && data[0] != b'.',
            "a name that leaves its directory"
        );
    }
}

#[cfg(test)]
mod tests {
    use std::io::{self, Read};
    use std::os::unix::net::UnixStream;

    use super::*;
    use crate::daemon::wire::send;

    #[test]
    fn only_whole_messages_are_accepted() {
        let (ours, mut theirs) = UnixStream::pair().unwrap();
        send(&ours, &ClientMessage::HintFromOutput(vec![0, 255]), &[]).unwrap();
        drop(ours);
        let mut bytes = Vec::new();
        theirs.read_to_end(&mut bytes).unwrap();

        assert!(
            matches!(decode(&bytes[..]), Ok(ClientMessage::HintFromOutput(output)) if output == [0, 255])
        );
        for length in 0..bytes.len() {
            assert!(
                decode::<ClientMessage>(&bytes[..length]).is_err(),
                "{length}"
            );
            fuzz(&bytes[length..]);
        }
        let endless = u32::MAX.to_ne_bytes();
        assert!(decode::<ClientMessage>(endless.chain(io::repeat(b' '))).is_err());
    }
}
