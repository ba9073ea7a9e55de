//! Runs a script that may write the current directory, has no network, and cannot see your keys.
//!
//! `cargo run --example run`

use std::io::Write;
use std::time::Duration;

use bellglass::{Profile, Sandbox, Settings};

pub(crate) fn main() -> Result<(), Box<dyn std::error::Error>> {
    let sandbox = Sandbox::new(
        Settings::default()
            .profile(Profile::Workspace)
            .memory_mb(512),
    )?;
    let script = "echo \"in $PWD\"; ls ~/.ssh; touch /usr/planted";
    let output = sandbox
        .command("sh")
        .args(["-c", script])
        .timeout(Duration::from_secs(10))
        .output()?;

    std::io::stdout().write_all(&output.stdout)?;
    std::io::stderr().write_all(&output.stderr)?;
    println!(
        "{:?} with status {}",
        output.status.reason, output.status.exit_code
    );
    if let Some(hint) = output.status.hint {
        println!("hint: {hint}");
    }
    Ok(())
}
