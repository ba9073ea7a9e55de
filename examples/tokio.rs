//! Waits for a command in an event loop, and kills it from another task.

use std::error::Error;
use std::io::ErrorKind;
use std::time::Duration;

use bellglass::{Sandbox, Settings, Stdio};
use tokio::net::unix::pipe::Receiver;

#[tokio::main(flavor = "current_thread")]
pub(crate) async fn main() -> Result<(), Box<dyn Error>> {
    let mut command = Sandbox::new(Settings::default())?.command("sh");
    command
        .args(["-c", "echo started; sleep 60"])
        .stdout(Stdio::piped())
        .max_output(1 << 20);
    // A launch takes a few milliseconds. No later call blocks.
    let mut child = tokio::task::spawn_blocking(move || command.spawn()).await??;

    let handle = child.handle();
    let killer = tokio::spawn(async move {
        tokio::time::sleep(Duration::from_secs(1)).await;
        handle.kill()
    });

    // It is never read, but it becomes readable as a pipe does.
    let events = Receiver::from_owned_fd_unchecked(child.output_fd()?)?;
    let output = loop {
        events.readable().await?;
        // Has tokio wait for the next event.
        let _ = events.try_io(|| Err::<(), _>(ErrorKind::WouldBlock.into()));
        if let Some(output) = child.output_timeout(Duration::ZERO)? {
            break output;
        }
    };
    killer.await??;
    println!(
        "{}, having printed {:?}",
        output.status.reason,
        String::from_utf8_lossy(&output.stdout)
    );
    Ok(())
}
