//! Runs several commands in one long-lived sandbox, where they share `/tmp` and background processes.
//!
//! `cargo run --example session`

use bellglass::{Profile, Sandbox, Settings};

pub(crate) fn main() -> Result<(), bellglass::Error> {
    let sandbox = Sandbox::new(Settings::default().profile(Profile::Restricted))?;
    let session = sandbox.session()?;
    for script in [
        "date > /tmp/started",
        "echo \"this session started on $(cat /tmp/started)\"",
    ] {
        session.command("sh").args(["-c", script]).status()?;
    }

    let fresh = sandbox
        .command("test")
        .args(["-e", "/tmp/started"])
        .status()?;
    println!("a fresh sandbox sees the file: {}", fresh.exit_code == 0);
    Ok(())
}
