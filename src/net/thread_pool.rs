//! A thread pool for connections. An idle thread is kept briefly, since starting one costs about as much as serving a
//! short connection.

use std::collections::VecDeque;
use std::io;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crate::threads::{lock, spawn_builder_without_signals};

/// Enough for the C library's resolver.
const STACK_SIZE: usize = 256 << 10;
const IDLE_LIMIT: Duration = Duration::from_secs(2);

type Work = Box<dyn FnOnce() + Send>;

/// Dropping it ends idle threads at once, and busy ones when their work is done.
#[derive(Default)]
pub(super) struct ThreadPool(Arc<SharedQueue>);

#[derive(Default)]
struct SharedQueue {
    queue: Mutex<WorkQueue>,
    changed: Condvar,
}

/// `pending` is never longer than the number of idle threads, so no work waits for other work.
#[derive(Default)]
struct WorkQueue {
    pending: VecDeque<Work>,
    idle: usize,
    is_closed: bool,
}

impl ThreadPool {
    pub(super) fn run(&self, work: Work) -> io::Result<()> {
        let mut queue = lock(&self.0.queue);
        if queue.pending.len() < queue.idle {
            queue.pending.push_back(work);
            drop(queue);
            self.0.changed.notify_one();
            return Ok(());
        }
        drop(queue);
        let pool = Arc::clone(&self.0);
        let thread_main = move || {
            work();
            while let Some(work) = pool.next_work() {
                work();
            }
        };
        spawn_thread(thread_main).map(drop)
    }
}

impl Drop for ThreadPool {
    fn drop(&mut self) {
        lock(&self.0.queue).is_closed = true;
        self.0.changed.notify_all();
    }
}

impl SharedQueue {
    fn next_work(&self) -> Option<Work> {
        let mut queue = lock(&self.queue);
        queue.idle += 1;
        let waited = self.changed.wait_timeout_while(queue, IDLE_LIMIT, |queue| {
            queue.pending.is_empty() && !queue.is_closed
        });
        let (mut queue, _) = waited.unwrap_or_else(PoisonError::into_inner);
        queue.idle -= 1;
        queue.pending.pop_front()
    }
}

pub(super) fn spawn_thread(work: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
    spawn_builder_without_signals(
        thread::Builder::new()
            .name("bellglass-net".to_owned())
            .stack_size(STACK_SIZE),
        work,
    )
}
