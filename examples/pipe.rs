//! Feeds untrusted data to a tool that can change no file of yours, and reads its answer line by line.
//!
//! `cargo run --example pipe`

use std::io::{BufRead, BufReader, Write};

use bellglass::{Profile, Sandbox, Settings, Stdio};

pub(crate) fn main() -> Result<(), Box<dyn std::error::Error>> {
    let sandbox = Sandbox::new(Settings::default().profile(Profile::Restricted))?;
    let mut child = sandbox
        .command("sort")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()?;

    // The pipe closes at the end of the statement, which is how `sort` learns that the input is complete.
    child
        .stdin
        .take()
        .expect("piped above")
        .write_all(b"pear\napple\nquince\n")?;
    for line in BufReader::new(child.stdout.take().expect("piped above")).lines() {
        println!("{}", line?);
    }
    println!("status {}", child.wait()?.exit_code);
    Ok(())
}
