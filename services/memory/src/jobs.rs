//! Running the durable queue. Any replica takes any job, and holds it for as long as it lives.

use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures::FutureExt;
use schemas::{Code, OrgId, Problem, catalogue::metrics::MEMORY_JOBS};
use tokio::{
    sync::Semaphore,
    time::{sleep, timeout},
};

use crate::{
    Keeper,
    store::{Claim, Job, Lane},
};

/// With how many jobs of each one replica runs at once.
const LANES: [(Lane, usize); 4] = [(Lane::Reading, 2), (Lane::Learning, 4), (Lane::Embedding, 1), (Lane::Upkeep, 4)];
const HOLD: Duration = Duration::from_secs(8);
/// How soon a replica finds what another has queued or left.
const POLL: Duration = Duration::from_secs(1);
/// After this many, a document fails and a turn is passed over. Other jobs never give up.
pub(crate) const MAX_ATTEMPTS: u32 = 5;
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// The pause before a job runs again, if it is to.
pub(crate) type Again = Option<Duration>;

pub(crate) async fn start(keeper: &Arc<Keeper>) -> Result<(), Problem> {
    let host = OrgId::default();
    let mut change = keeper.store.of(&host).change().await?;
    for job in [Job::Curate, Job::Follow, Job::Watch] {
        change.queue(&job).await?;
    }
    change.commit().await?;
    let stopping = keeper.bus.stopping();
    for (lane, width) in LANES {
        tokio::spawn(stopping.clone().run_until_cancelled_owned(serve(keeper.clone(), lane, width)));
    }
    tokio::spawn(keeper.clone().tend_vectors());
    Ok(())
}

async fn serve(keeper: Arc<Keeper>, lane: Lane, width: usize) {
    let (places, mut queued) = (Arc::new(Semaphore::new(width)), keeper.store.on_queued());
    while let Ok(place) = places.clone().acquire_owned().await {
        queued.mark_unchanged();
        let is_equipped = lane != Lane::Embedding || keeper.embedder.name().is_some();
        match if is_equipped { keeper.store.claim(lane, HOLD).await } else { Ok(None) } {
            Ok(Some(claim)) => drop(tokio::spawn(hold(keeper.clone(), claim).map(|()| drop(place)))),
            Ok(None) => drop(timeout(POLL, queued.changed()).await),
            Err(problem) => {
                tracing::warn!(%problem, %lane, "jobs are held up");
                sleep(POLL).await;
            }
        }
    }
}

async fn hold(keeper: Arc<Keeper>, claim: Claim) {
    let renewing = async {
        sleep(HOLD / 4).await;
        while keeper.store.renew(&claim, HOLD).await.unwrap_or(true) {
            sleep(HOLD / 4).await;
        }
    };
    let outcome = tokio::select! {
        biased;
        outcome = AssertUnwindSafe(run(&keeper, &claim)).catch_unwind() => outcome.unwrap_or_else(|_| Err(Problem::internal("it panicked"))),
        // The next start then takes it up at once.
        () = keeper.bus.stopping().cancelled() => Ok(Some(Duration::ZERO)),
        () = renewing => return,
    };
    let job: &str = (&claim.job).into();
    kit::metrics::count(MEMORY_JOBS, [job, if outcome.is_ok() { "ok" } else { "error" }]);
    let again = match outcome {
        Ok(again) => again.map(|pause| (pause, 0)),
        Err(problem) => {
            tracing::warn!(job, org = %claim.org, %problem, "a job failed");
            after_failure(&claim, &problem)
        }
    };
    if let Err(problem) = keeper.store.release(&claim, again).await {
        tracing::warn!(job, %problem, "a job will run again");
    }
}

async fn run(keeper: &Keeper, claim: &Claim) -> Result<Again, Problem> {
    match &claim.job {
        Job::Ingest(document) => keeper.ingest(claim, document).await.map(|()| None),
        Job::Observe(_) if claim.attempts > MAX_ATTEMPTS => Ok(None),
        Job::Observe(task) => keeper.observe(claim, task).await.map(|()| None),
        Job::Consolidate(block) => keeper.consolidate(claim, block).await.map(|()| None),
        Job::Embed => keeper.embed_some(&claim.org).await,
        Job::Follow => keeper.follow().await,
        Job::Sweep => keeper.sweep().await,
        Job::Curate => keeper.curate().await,
        Job::Watch => keeper.watch_folders().await,
    }
}

fn after_failure(claim: &Claim, problem: &Problem) -> Option<(Duration, u32)> {
    let is_refusal = problem.status < 500 && problem.code != Code::ModelRateLimited;
    let pause =
        Duration::from_secs(problem.retry_after.unwrap_or(0).max(1 << claim.attempts.min(6))).min(LONGEST_PAUSE);
    match claim.job {
        // Policy or a budget has kept the turn from the model.
        Job::Observe(_) if is_refusal => None,
        _ if problem.blames_message() => Some((pause, claim.attempts)),
        _ => Some((pause, claim.attempts.saturating_sub(1))),
    }
}
