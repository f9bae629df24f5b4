//! Checks the store by passing its export through the auditor's verifier, a page at a time.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use schemas::{
    Context, OrgId, Problem, SessionId,
    receipts::{ExportReceipts, Verification},
};
use tokio::{
    sync::{OnceCell, Semaphore},
    task::spawn_blocking,
};

use crate::{
    Receipts, browse,
    format::chain_name,
    verify::{Cause, Fault, Verified, Verifier},
};

type Run = Arc<OnceCell<Result<Verification, Problem>>>;
type Runs = HashMap<(OrgId, Option<SessionId>), Run>;

pub(crate) struct Auditor {
    pub(crate) receipts: Arc<Receipts>,
    under_way: Mutex<Runs>,
    /// Checks take turns by the page, so together they use one core and one of the store's connections.
    turn: Semaphore,
}

impl Auditor {
    pub(crate) fn new(receipts: Arc<Receipts>) -> Arc<Self> {
        Arc::new(Self { receipts, under_way: Mutex::default(), turn: Semaphore::new(1) })
    }

    /// Joins a like check that is under way, so that a retry starts no second one. No result is kept.
    pub(crate) async fn verify(&self, context: &Context, session: Option<SessionId>) -> Result<Verification, Problem> {
        let scope = (context.org.clone(), session.clone());
        let run = self.under_way().entry(scope.clone()).or_default().clone();
        let check = async || {
            let verification = self.check(context, session).await;
            self.under_way().remove(&scope);
            verification
        };
        run.get_or_init(check).await.clone()
    }

    fn under_way(&self) -> MutexGuard<'_, Runs> {
        self.under_way.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn check(&self, context: &Context, session_id: Option<SessionId>) -> Result<Verification, Problem> {
        let chain = session_id.as_ref().map(|id| chain_name(Some(id)));
        let verifier = Verifier::new(self.receipts.own_trust().await?, session_id.as_ref());
        let Fault { line, detail, .. } = match self.walk(context, session_id, verifier).await? {
            Ok(Verified { receipts, chains, sealed_at, .. }) => {
                return Ok(Verification::Verified { receipts, chains: chains as u64, as_of: sealed_at });
            }
            Err(fault) => fault,
        };
        // Nothing is missing before the first fault, so the number of its line is its position.
        let position = line.unwrap_or(1);
        let mut found =
            self.receipts.store.org(&context.org).search(chain.as_deref(), position - 1, position, &[]).await?;
        Ok(Verification::Invalid { position, cause: detail, receipt: found.pop().map(|row| browse::read(row).into()) })
    }

    pub(crate) async fn walk(
        &self,
        context: &Context,
        session_id: Option<SessionId>,
        mut verifier: Verifier,
    ) -> Result<Result<Verified, Fault>, Problem> {
        let (cursor, keys) = (Some(verifier.position().to_string()), self.receipts.store.keys().await?.len());
        let mut request = ExportReceipts { session_id, cursor, ..ExportReceipts::default() };
        loop {
            let _turn = self.turn.acquire().await.map_err(Problem::internal)?;
            let page = self.receipts.export(context, &request).await?;
            // Off the runtime, whose one thread also admits calls.
            verifier = match spawn_blocking(move || verifier.read(&page.lines)).await.map_err(Problem::internal)? {
                Ok(verifier) => verifier,
                // Another replica may have come up with a new key during the walk.
                Err(fault) if fault.cause == Cause::UnknownKey && self.receipts.store.keys().await?.len() != keys => {
                    return Err(Problem::unavailable("the signing key was rotated during the check"));
                }
                Err(fault) => return Ok(Err(fault)),
            };
            request.cursor = page.next;
            if request.cursor.is_none() {
                return Ok(verifier.finish());
            }
        }
    }
}
