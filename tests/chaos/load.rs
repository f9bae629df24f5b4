//! The tasks, let loose in step with the faults, so that every fault meets work however slow the machine is.

use std::{cell::Cell, time::Duration};

use chancery_tests::PATIENCE;
use futures::future::join_all;
use tokio::{
    sync::Semaphore,
    time::{Instant, sleep, timeout},
};

use crate::{
    clients::{Clients, persist},
    job::Job,
    tally::Heard,
};

/// With this many tasks open, the next round waits.
const BACKLOG: usize = 100;
const POLL: Duration = Duration::from_millis(50);

pub(crate) struct Load<'a> {
    clients: &'a Clients,
    starts: Semaphore,
    in_flight: Cell<usize>,
}

impl<'a> Load<'a> {
    pub(crate) fn new(clients: &'a Clients) -> Self {
        Self { clients, starts: Semaphore::new(0), in_flight: 0.into() }
    }

    /// Runs the jobs as [`Self::release`] lets them start. A client gives up on its task after [`PATIENCE`].
    pub(crate) async fn run(&self, jobs: &[Job]) -> Vec<Heard> {
        let client = async |job| {
            self.starts.acquire().await.expect("it is never closed").forget();
            self.in_flight.update(|count| count + 1);
            let mut heard = Heard::default();
            let _ = timeout(PATIENCE, self.see_through(job, &mut heard)).await;
            self.in_flight.update(|count| count - 1);
            heard
        };
        join_all(jobs.iter().map(client)).await
    }

    /// Starts half of `count` jobs at once, and spreads the others over `time`.
    pub(crate) async fn release(&self, count: usize, time: Duration) {
        let spread = count / 2;
        self.starts.add_permits(count - spread);
        for _ in 0..spread {
            sleep(time.div_f64(spread as f64)).await;
            self.starts.add_permits(1);
        }
    }

    pub(crate) async fn has_room(&self) {
        while self.in_flight() >= BACKLOG {
            sleep(POLL).await;
        }
    }

    pub(crate) fn in_flight(&self) -> usize {
        self.in_flight.get()
    }

    async fn see_through(&self, job: &Job, heard: &mut Heard) {
        let (began, body) = (Instant::now(), self.clients.body(job));
        for _ in 0..=usize::from(job.is_sent_twice) {
            heard.accepted_as.push(persist(|| self.clients.submit(job, &body)).await);
        }
        heard.ended = Some((self.clients.ended(job, &heard.accepted_as[0]).await, began.elapsed()));
    }
}
