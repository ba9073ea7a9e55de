//! The threads that accept a daemon's clients. One always waits in `accept`, so no client waits for a thread to start.

use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixListener;
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use nix::sys::socket::{Shutdown, shutdown};

use super::serve::serve;
use super::wire::Secret;
use crate::api::session::Session;
use crate::threads::{lock, spawn_without_signals};

/// Enough that back-to-back commands start no new thread.
const MAX_IDLE_THREADS: usize = 3;
/// The delay after `accept` fails. A daemon that is out of descriptors must not spin until a command ends.
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(20);

pub(super) struct AcceptPool {
    pub(super) session: Session,
    listener: UnixListener,
    secret: Secret,
    counts: Mutex<ThreadCounts>,
    client_left: Condvar,
}

#[derive(Default)]
struct ThreadCounts {
    waiting: usize,
    serving: usize,
}

impl AcceptPool {
    pub(super) fn open(
        session: Session,
        listener: UnixListener,
        secret: Secret,
    ) -> io::Result<Arc<Self>> {
        let accept_pool = Arc::new(Self {
            session,
            listener,
            secret,
            counts: Mutex::default(),
            client_left: Condvar::new(),
        });
        accept_pool.add_thread(&mut lock(&accept_pool.counts))?;
        Ok(accept_pool)
    }

    fn add_thread(self: &Arc<Self>, counts: &mut ThreadCounts) -> io::Result<()> {
        let accept_pool = Arc::clone(self);
        spawn_without_signals("bellglass-exec", move || while accept_pool.serve_next() {})?;
        counts.waiting += 1;
        Ok(())
    }

    /// Accepts and serves one client. Returns false when this thread should exit.
    fn serve_next(self: &Arc<Self>) -> bool {
        let client = match self.listener.accept() {
            Ok((client, _)) => client,
            Err(closed) if closed.kind() == io::ErrorKind::InvalidInput => return false,
            Err(_) => {
                std::thread::sleep(ACCEPT_RETRY_DELAY);
                return true;
            }
        };
        let mut counts = lock(&self.counts);
        counts.waiting -= 1;
        counts.serving += 1;
        if counts.waiting == 0 {
            // If no thread can be started, the next client waits until this one is done.
            let _ = self.add_thread(&mut counts);
        }
        drop(counts);

        let _ = serve(&client, &self.session, self.secret);

        let mut counts = lock(&self.counts);
        let stays = counts.waiting < MAX_IDLE_THREADS;
        if stays {
            counts.waiting += 1;
        }
        counts.serving -= 1;
        self.client_left.notify_one();
        stays
    }

    /// Stops accepting, and waits up to `timeout` for connected clients to receive their outcomes.
    pub(super) fn close(&self, timeout: Duration) {
        let _ = shutdown(self.listener.as_raw_fd(), Shutdown::Both);
        drop(
            self.client_left
                .wait_timeout_while(lock(&self.counts), timeout, |counts| counts.serving > 0),
        );
    }
}
