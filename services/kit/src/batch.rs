//! Group commit: the jobs that arrive during one transaction share the next one, and its sync.

use std::{future::Future, panic::AssertUnwindSafe, time::Duration};

use futures::FutureExt;
use schemas::Problem;
use tokio::sync::{mpsc, oneshot};

const MAX_JOBS: usize = 128;
const REST_PER_JOB: Duration = Duration::from_micros(500);
/// A turn waits for six commits, so longer rests leave the cores with nothing to do.
const LONGEST_REST: Duration = Duration::from_millis(4);

pub trait Commit: Send + Sync + 'static {
    type Job: Send + Sync + 'static;
    type Output: Send + 'static;

    /// Makes all of the jobs durable or none, and returns one output for each, in order.
    fn commit(&self, jobs: &[Self::Job]) -> impl Future<Output = Result<Vec<Self::Output>, Problem>> + Send;
}

type Answer<C> = oneshot::Sender<Result<<C as Commit>::Output, Problem>>;

pub struct Batcher<C: Commit>(mpsc::Sender<(C::Job, Answer<C>)>);

impl<C: Commit> Clone for Batcher<C> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<C: Commit> Batcher<C> {
    pub fn spawn(committer: C) -> Self {
        let (sender, mut queue) = mpsc::channel(8 * MAX_JOBS);
        tokio::spawn(async move {
            let mut batch = Vec::new();
            while queue.recv_many(&mut batch, MAX_JOBS).await > 0 {
                let (jobs, answers): (Vec<_>, Vec<_>) = batch.drain(..).unzip();
                for (answer, output) in Vec::<Answer<C>>::into_iter(answers).zip(commit_all(&committer, &jobs).await) {
                    // The job stands whether or not its sender still waits.
                    let _ = answer.send(output);
                }
                let rest = rest_after(jobs.len());
                if !rest.is_zero() && queue.len() < MAX_JOBS / 2 {
                    tokio::time::sleep(rest).await;
                }
            }
        });
        Self(sender)
    }

    /// The job is durable when this returns `Ok`.
    pub async fn submit(&self, job: C::Job) -> Result<C::Output, Problem> {
        let (answer, output) = oneshot::channel();
        let gone = || Problem::internal("the store's writer has stopped");
        self.0.send((job, answer)).await.map_err(|_| gone())?;
        output.await.map_err(|_| gone())?
    }
}

/// A commit costs much the same for one job as for ten, so a busy writer lets the next batch gather.
/// A job that came alone shows a quiet one, which keeps no one waiting.
fn rest_after(jobs: usize) -> Duration {
    REST_PER_JOB.saturating_mul(jobs.saturating_sub(1).try_into().unwrap_or(u32::MAX)).min(LONGEST_REST)
}

async fn commit_all<C: Commit>(committer: &C, jobs: &[C::Job]) -> Vec<Result<C::Output, Problem>> {
    match commit(committer, jobs).await {
        Ok(outputs) => outputs.into_iter().map(Ok).collect(),
        Err(problem) if problem.is_transient() || jobs.len() == 1 => {
            jobs.iter().map(|_| Err(problem.clone())).collect()
        }
        // One bad job must not fail those that happened to share its transaction.
        Err(_) => {
            let mut outputs = Vec::new();
            for job in jobs.chunks(1) {
                let alone = commit(committer, job).await;
                outputs
                    .push(alone.and_then(|mut one| one.pop().ok_or_else(|| Problem::internal("a job has no output"))));
            }
            outputs
        }
    }
}

/// A panic only rolls its transaction back. If it ended the writer, the process would look well and store nothing.
async fn commit<C: Commit>(committer: &C, jobs: &[C::Job]) -> Result<Vec<C::Output>, Problem> {
    let committed = AssertUnwindSafe(committer.commit(jobs)).catch_unwind().await;
    committed.unwrap_or_else(|_| Err(Problem::internal("a write to the store panicked")))
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Halve;

    impl Commit for Halve {
        type Job = u32;
        type Output = (u32, usize);

        async fn commit(&self, jobs: &[u32]) -> Result<Vec<(u32, usize)>, Problem> {
            assert!(!jobs.contains(&0), "a bug");
            let halve = |job: &u32| job.is_multiple_of(2).then_some((job / 2, jobs.len()));
            jobs.iter().map(|job| halve(job).ok_or_else(|| Problem::internal("odd"))).collect()
        }
    }

    #[tokio::test]
    async fn jobs_that_arrive_together_share_a_commit() {
        let batcher = Batcher::spawn(Halve);
        assert_eq!(tokio::join!(batcher.submit(2), batcher.submit(4)), (Ok((1, 2)), Ok((2, 2))));
    }

    #[tokio::test]
    async fn a_job_that_panics_fails_alone_and_the_writer_lives() {
        let batcher = Batcher::spawn(Halve);
        let outputs = tokio::join!(batcher.submit(0), batcher.submit(2));
        assert_eq!(outputs, (Err(Problem::internal("a write to the store panicked")), Ok((1, 1))));
        assert_eq!(batcher.submit(4).await, Ok((2, 1)));
    }

    #[tokio::test]
    async fn a_bad_job_fails_alone() {
        let batcher = Batcher::spawn(Halve);
        let outputs = tokio::join!(batcher.submit(2), batcher.submit(3), batcher.submit(4));
        assert_eq!(outputs, (Ok((1, 1)), Err(Problem::internal("odd")), Ok((2, 1))));
    }
}
