//! The only way to run a tool: be admitted, run under a lease, record the outcome, and only then reply.

mod lease;

use std::{pin::pin, time::Duration};

use kit::fail_point::fail_point;
use lease::Lease;
use schemas::{
    CallId, InstanceId, OrgId, Problem,
    call::{ToolCall, ToolOutput},
    receipts::{Admission, Admit, RecordOutcome, RenewLease},
    tools::Execution,
};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::{
    ledger::Ledger,
    toolbox::{Registered, Toolbox, failure},
};

const ASK_AGAIN_AFTER: Duration = Duration::from_millis(100);
/// How long a tool that was told to stop has to say whether it took effect.
const TIME_TO_STOP: Duration = Duration::from_secs(2);

/// Proof that the ledger has admitted a call. Only this module can make one, and no tool runs without one.
#[derive(Clone)]
pub(crate) struct AdmittedCall {
    id: CallId,
    attempt: u32,
    stop: CancellationToken,
}

impl AdmittedCall {
    /// The same for every attempt, so it serves as an idempotency key.
    pub(crate) fn id(&self) -> &CallId {
        &self.id
    }

    pub(crate) fn attempt(&self) -> u32 {
        self.attempt
    }

    /// Cancelled when the call is cancelled, runs out of time or has been replaced.
    pub(crate) fn stop(&self) -> &CancellationToken {
        &self.stop
    }
}

/// The membrane, as one request meets it.
pub(crate) struct Membrane<'a, L> {
    pub(crate) ledger: &'a L,
    pub(crate) toolbox: &'a Toolbox,
    pub(crate) org: &'a OrgId,
    pub(crate) instance: &'a InstanceId,
    pub(crate) time_limit: Duration,
    /// Stops the call.
    pub(crate) cancelled: &'a CancellationToken,
    /// Ends a wait for another attempt, and never a call that runs here.
    pub(crate) abandoned: &'a CancellationToken,
}

impl<L: Ledger> Membrane<'_, L> {
    pub(crate) async fn execute(&self, call: ToolCall) -> Result<Execution, Problem> {
        let tool = match self.toolbox.find(&call.tool) {
            Ok(tool) => tool,
            Err(unknown) => return Ok(Execution::Finished { output: failure(&unknown) }),
        };
        let mut admit = Admit {
            fingerprint: tool.spec.fingerprint(&call.arguments, self.org, self.toolbox.directory()),
            idempotent: tool.spec.idempotent,
            instance: self.instance.clone(),
            ticket: fresh_ticket(),
            call,
        };
        fail_point("tools.before_admit");
        let output = loop {
            let asked_at = Instant::now();
            match self.ledger.admit(&admit).await? {
                Admission::Admitted { attempt } => {
                    fail_point("tools.after_admit");
                    if let Some(output) = self.attempt(tool, &admit.call, attempt, asked_at).await? {
                        break output;
                    }
                    // The old ticket would only name the attempt that is over.
                    admit.ticket = fresh_ticket();
                }
                Admission::Running => {
                    let waited = self.abandoned.run_until_cancelled(sleep(ASK_AGAIN_AFTER)).await;
                    waited.ok_or_else(|| Problem::unavailable("another attempt is still running the call"))?;
                }
                Admission::Finished { output } => break output,
                Admission::InDoubt => return Ok(Execution::InDoubt),
                Admission::Refused { reason } => break ToolOutput::error(format!("the call did not run: {reason}")),
            }
        };
        Ok(Execution::Finished { output })
    }

    /// Returns nothing if the lease may have lapsed on the way, since only the ledger then knows which result stands.
    async fn attempt(
        &self,
        tool: &Registered,
        call: &ToolCall,
        attempt: u32,
        asked_at: Instant,
    ) -> Result<Option<ToolOutput>, Problem> {
        let mut lease = Lease::new(self.ledger, RenewLease { call_id: call.id.clone(), attempt }, asked_at);
        let outcome =
            |output| RecordOutcome { session_id: call.session_id.clone(), call_id: call.id.clone(), attempt, output };
        if !lease.confirm().await {
            // An idempotent call is simply admitted again. For any other, saying so spares a person the doubt.
            if !tool.spec.idempotent {
                let never_ran = ToolOutput::error("the call was held up and did not run; it is safe to make it again");
                self.ledger.record(&outcome(never_ran)).await?;
            }
            return Ok(None);
        }

        let admitted = AdmittedCall { id: call.id.clone(), attempt, stop: self.cancelled.child_token() };
        let mut work = pin!(async {
            let output = self.run(tool, &admitted, call).await;
            fail_point("tools.after_run");
            let Some(outcome) = output.map(outcome) else { return Ok(None) };
            self.ledger.record(&outcome).await?;
            fail_point("tools.after_outcome");
            Ok(Some(outcome.output))
        });
        let recorded: Result<_, Problem> = tokio::select! {
            biased;
            recorded = &mut work => recorded,
            () = lease.keep() => {
                // The ledger may admit an idempotent call elsewhere now. Any other is the only one to know its outcome.
                if tool.spec.idempotent {
                    admitted.stop.cancel();
                }
                return work.await.map(|_| None);
            }
        };
        Ok(recorded?.filter(|_| lease.surely_holds()))
    }

    /// Returns nothing if the call gave way to another attempt.
    async fn run(&self, tool: &Registered, admitted: &AdmittedCall, call: &ToolCall) -> Option<ToolOutput> {
        if self.cancelled.is_cancelled() {
            return Some(ToolOutput::error("the call was cancelled before it started"));
        }
        let mut running = pin!(tool.run(admitted, &call.arguments));
        let cause = tokio::select! {
            biased;
            () = admitted.stop.cancelled() => self.cancelled.is_cancelled().then(|| "was cancelled".to_owned()),
            output = &mut running => return Some(output),
            () = sleep(self.time_limit) => Some(format!("timed out after {:?}", self.time_limit)),
        };
        admitted.stop.cancel();
        match timeout(TIME_TO_STOP, running).await {
            Ok(output) if !output.is_error => Some(output),
            Ok(stopped) => Some(ToolOutput { text: format!("the call {}: {}", cause?, stopped.text), ..stopped }),
            Err(_) => Some(ToolOutput::error(format!("the call {}, and may have taken effect", cause?))),
        }
    }
}

fn fresh_ticket() -> String {
    uuid::Uuid::now_v7().simple().to_string()
}
