//! The only way to run a tool: be admitted, run under a lease, record the outcome, and only then reply.

mod lease;
mod perimeter;
mod watch;

use std::{pin::pin, time::Duration};

use guard::dlp::Hits;
use kit::fail_point::fail_point;
use lease::Lease;
pub(crate) use perimeter::Perimeter;
use schemas::{
    CallId, Context, InstanceId, Problem, SessionId, TaskId,
    call::{ToolCall, ToolOutput},
    containment::Observation,
    delegation,
    dlp::DlpStage,
    evaluations::{FindRecording, Recording},
    questions::{ParkCall, Resumption},
    receipts::{Admission, Admit, RecordOutcome, RenewLease},
    tools::Execution,
};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::{
    artifacts::Artifacts,
    ledger::Ledger,
    output::MAX_RESULT_BYTES,
    screening::Screen,
    tool::Ending,
    toolbox::{Registered, Toolbox, failure},
};

const ASK_AGAIN_AFTER: Duration = Duration::from_millis(100);
/// How long a tool that was told to stop has to say whether it took effect.
const TIME_TO_STOP: Duration = Duration::from_secs(2);

/// Proof that the ledger has admitted a call. Only this module can make one, and no tool runs without one.
#[derive(Clone)]
pub(crate) struct AdmittedCall {
    id: CallId,
    context: Context,
    session_id: SessionId,
    task_id: TaskId,
    attempt: u32,
    resumption: Option<Resumption>,
    stop: CancellationToken,
    perimeter: Perimeter,
}

impl AdmittedCall {
    /// The same for every attempt, so it serves as an idempotency key.
    pub(crate) fn id(&self) -> &CallId {
        &self.id
    }

    /// On whose behalf it runs.
    pub(crate) fn context(&self) -> &Context {
        &self.context
    }

    pub(crate) fn session_id(&self) -> &SessionId {
        &self.session_id
    }

    pub(crate) fn task_id(&self) -> &TaskId {
        &self.task_id
    }

    /// The agent that calls, and those that delegated to it.
    pub(crate) fn agents(&self) -> &[String] {
        &self.perimeter.setting.agents
    }

    pub(crate) fn perimeter(&self) -> &Perimeter {
        &self.perimeter
    }

    pub(crate) fn attempt(&self) -> u32 {
        self.attempt
    }

    /// What became of the call's latest question, if an earlier attempt asked one.
    pub(crate) fn resumption(&self) -> Option<&Resumption> {
        self.resumption.as_ref()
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
    /// Keeps a result that is too large for the model.
    pub(crate) artifacts: &'a Artifacts,
    pub(crate) context: &'a Context,
    pub(crate) instance: &'a InstanceId,
    pub(crate) perimeter: &'a Perimeter,
    pub(crate) screen: &'static dyn Screen,
    /// For a tool that has none of its own.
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
            fingerprint: self.context.bind(tool.spec.fingerprint(
                &call.arguments,
                &self.context.org,
                self.toolbox.directory(),
            )),
            idempotent: tool.spec.idempotent || self.context.is_rehearsal(),
            instance: self.instance.clone(),
            ticket: fresh_ticket(),
            call,
        };
        fail_point("tools.before_admit");
        let output = loop {
            let asked_at = Instant::now();
            let (attempt, resumption) = match self.ledger.admit(&admit).await? {
                Admission::Admitted { attempt } => (attempt, None),
                Admission::Resumed { attempt, resumption } => (attempt, Some(resumption)),
                Admission::Parked { question_id, expires_at } => {
                    return Ok(Execution::Parked { question_id, expires_at });
                }
                Admission::Running => {
                    let waited = self.abandoned.run_until_cancelled(sleep(ASK_AGAIN_AFTER)).await;
                    waited.ok_or_else(|| Problem::unavailable("another attempt is still running the call"))?;
                    continue;
                }
                Admission::Finished { output } => break output,
                Admission::InDoubt => return Ok(Execution::InDoubt),
                Admission::Undecided => return Ok(Execution::Undecided),
                Admission::Refused { reason } => break ToolOutput::error(format!("the call did not run: {reason}")),
            };
            fail_point("tools.after_admit");
            if let Some(output) = self.attempt(tool, &admit.call, attempt, resumption, asked_at).await? {
                break output;
            }
            // The old ticket would only name the attempt that is over.
            admit.ticket = fresh_ticket();
        };
        Ok(Execution::Finished { output })
    }

    /// Returns nothing after a question or a doubt, or if the lease may have lapsed. Only the ledger then knows what
    /// stands.
    async fn attempt(
        &self,
        tool: &Registered,
        call: &ToolCall,
        attempt: u32,
        resumption: Option<Resumption>,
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

        let admitted = AdmittedCall {
            id: call.id.clone(),
            context: self.context.clone(),
            session_id: call.session_id.clone(),
            task_id: call.task_id.clone(),
            attempt,
            resumption,
            stop: self.cancelled.child_token(),
            perimeter: self.perimeter.clone(),
        };
        let mut work = pin!(async {
            let ending = watch::attempt(call, attempt, self.run_inspected(tool, &admitted, call)).await;
            fail_point("tools.after_run");
            let output = match ending {
                Some(Ending::Output(output)) => output,
                Some(Ending::Question(inquiry)) => {
                    let (session_id, call_id) = (call.session_id.clone(), call.id.clone());
                    self.ledger.park(&ParkCall { session_id, call_id, attempt, inquiry }).await?;
                    fail_point("tools.after_question");
                    return Ok(None);
                }
                // No one waits for a cancelled call, so no one would review it.
                Some(Ending::Doubt(doubt)) if self.cancelled.is_cancelled() => {
                    ToolOutput::error(format!("the call was cancelled: {doubt}"))
                }
                Some(Ending::Doubt(doubt)) => {
                    tracing::warn!(call = %call.id, tool = call.tool, "{doubt}");
                    return Ok(None);
                }
                None => return Ok(None),
            };
            let outcome = outcome(self.artifacts.fit_for_model(&admitted, &call.tool, output).await);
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

    async fn run_inspected(&self, tool: &Registered, admitted: &AdmittedCall, call: &ToolCall) -> Option<Ending> {
        let output = match self.run(tool, admitted, call).await? {
            Ending::Output(output) => output,
            other => return Some(other),
        };
        let (perimeter, screen, is_long) = (self.perimeter.clone(), self.screen, output.text.len() > MAX_RESULT_BYTES);
        let inspect = move || perimeter.inspect(screen, output);
        // A long one is searched off the runtime's threads, which have leases to renew.
        let (output, Hits(hits)) = if is_long { tokio::task::spawn_blocking(inspect).await.ok()? } else { inspect() };
        if !hits.is_empty() {
            self.ledger.mention(call, "result", Observation::Dlp { stage: DlpStage::Result, hits }).await;
        }
        self.ledger.mention(call, "outcome", Observation::Call { is_error: output.is_error, cost: None }).await;
        Some(Ending::Output(output))
    }

    /// What a rehearsal answers with, unless the tool is really to run.
    async fn recorded(&self, tool: &Registered, call: &ToolCall) -> Option<ToolOutput> {
        let is_loose = !tool.spec.runs_in_rehearsal();
        let request = FindRecording { tool: call.tool.clone(), arguments: call.arguments.clone(), is_loose };
        match self.ledger.recording(&request).await {
            // A recorded success would only be the leave to start subagents.
            Ok(_) if call.tool == delegation::TOOL => None,
            Ok(Some(Recording { text, is_error, .. })) => Some(ToolOutput { is_error, ..ToolOutput::untrusted(text) }),
            Ok(None) => is_loose
                .then(|| ToolOutput::error("this evaluation has no recorded result for the call, so it did not run")),
            Err(problem) => Some(ToolOutput::error(format!("the call did not run: {problem}"))),
        }
    }

    /// Returns nothing if the call gave way to another attempt.
    async fn run(&self, tool: &Registered, admitted: &AdmittedCall, call: &ToolCall) -> Option<Ending> {
        if self.cancelled.is_cancelled() {
            return Some(Ending::Output(ToolOutput::error("the call was cancelled before it started")));
        }
        if self.context.is_rehearsal()
            && let Some(output) = self.recorded(tool, call).await
        {
            return Some(Ending::Output(output));
        }
        let time_limit = tool.time_limit.unwrap_or(self.time_limit);
        let mut running = pin!(tool.run(admitted, &call.arguments));
        let cause = tokio::select! {
            biased;
            () = admitted.stop.cancelled() => self.cancelled.is_cancelled().then(|| "was cancelled".to_owned()),
            ending = &mut running => return Some(ending),
            () = sleep(time_limit) => Some(format!("timed out after {time_limit:?}")),
        };
        admitted.stop.cancel();
        Some(Ending::Output(match timeout(TIME_TO_STOP, running).await {
            Ok(Ending::Output(stopped)) if stopped.is_error => {
                ToolOutput { text: format!("the call {}: {}", cause?, stopped.text), ..stopped }
            }
            Ok(ending) => return Some(ending),
            Err(_) => ToolOutput::error(format!("the call {}, and may have taken effect", cause?)),
        }))
    }
}

fn fresh_ticket() -> String {
    uuid::Uuid::now_v7().simple().to_string()
}
