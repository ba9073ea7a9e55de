//! Threads for connections. One that is done waits a while for another, since starting a thread costs about as much as
//! all the rest of a short connection.

use std::collections::VecDeque;
use std::io;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crate::threads::{lock, spawn_builder_without_signals};

/// Enough for the C library's resolver.
const STACK_SIZE: usize = 256 << 10;
const IDLE_LIMIT: Duration = Duration::from_secs(2);

type Job = Box<dyn FnOnce() + Send>;

/// Dropping it ends the idle threads at once, and the others after their jobs.
#[derive(Default)]
pub(super) struct Workers(Arc<Pool>);

#[derive(Default)]
struct Pool {
    queue: Mutex<Queue>,
    changed: Condvar,
}

/// There are never more jobs than idle threads, so no job waits for another.
#[derive(Default)]
struct Queue {
    jobs: VecDeque<Job>,
    idle: usize,
    is_closed: bool,
}

impl Workers {
    pub(super) fn run(&self, job: Job) -> io::Result<()> {
        let mut queue = lock(&self.0.queue);
        if queue.jobs.len() < queue.idle {
            queue.jobs.push_back(job);
            drop(queue);
            self.0.changed.notify_one();
            return Ok(());
        }
        drop(queue);
        let pool = Arc::clone(&self.0);
        let work = move || {
            job();
            while let Some(job) = pool.next_job() {
                job();
            }
        };
        spawn_thread(work).map(drop)
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        lock(&self.0.queue).is_closed = true;
        self.0.changed.notify_all();
    }
}

impl Pool {
    fn next_job(&self) -> Option<Job> {
        let mut queue = lock(&self.queue);
        queue.idle += 1;
        let waited = self.changed.wait_timeout_while(queue, IDLE_LIMIT, |queue| {
            queue.jobs.is_empty() && !queue.is_closed
        });
        let (mut queue, _) = waited.unwrap_or_else(PoisonError::into_inner);
        queue.idle -= 1;
        queue.jobs.pop_front()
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
