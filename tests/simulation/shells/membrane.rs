//! `tools::membrane` and its lease, with tools whose every effect the witness sees.

use std::{cell::Cell, pin::pin, time::Duration};

use futures::future::{Either, select};
use schemas::{
    OrgId,
    call::{ToolCall, ToolOutput},
    questions::{Inquiry, ParkCall, Resumption},
    receipts::{Admission, Admit, LEASE, RecordOutcome, RenewLease},
    tools::Execution,
};

use super::clerk;
use crate::{
    catalogue::ASKS,
    scenario::Bug,
    witness::Sight,
    world::{Node, Role},
};

const ASK_AGAIN_AFTER: Duration = Duration::from_secs(1);

pub(super) async fn execute(node: Node, call: ToolCall) -> Execution {
    let tool = node.catalogue.find(&call.tool).expect("a session refuses a tool that it did not offer");
    let fresh_ticket = || node.scheduler.serial().to_string();
    let mut admit = Admit {
        fingerprint: tool.fingerprint(&call.arguments, &OrgId::default(), &node.catalogue.directory),
        idempotent: tool.idempotent || node.has(Bug::LapsedCallRunsAgain),
        instance: node.process.instance.clone(),
        ticket: fresh_ticket(),
        call,
    };
    let output = loop {
        let since = Cell::new(node.scheduler.elapsed());
        let (attempt, resumption) = match node.call(Role::Receipts, clerk::admit, admit.clone()).await {
            Admission::Admitted { attempt } => (attempt, None),
            Admission::Resumed { attempt, resumption } => (attempt, Some(resumption)),
            Admission::Parked { question_id, expires_at } => return Execution::Parked { question_id, expires_at },
            Admission::Running => {
                node.sleep(ASK_AGAIN_AFTER).await;
                continue;
            }
            Admission::Finished { output } => break output,
            Admission::InDoubt => return Execution::InDoubt,
            Admission::Undecided => return Execution::Undecided,
            Admission::Refused { reason } => break ToolOutput::error(format!("the call did not run: {reason}")),
        };
        if let Some(output) = (Attempt { node: &node, admit: &admit, attempt, resumption, since }).make().await {
            break output;
        }
        admit.ticket = fresh_ticket();
    };
    Execution::Finished { output }
}

struct Attempt<'a> {
    node: &'a Node,
    admit: &'a Admit,
    attempt: u32,
    resumption: Option<Resumption>,
    /// When the request that last won the lease was sent.
    since: Cell<Duration>,
}

impl Attempt<'_> {
    /// Returns nothing if it asked a question, or if the lease may have lapsed on the way.
    async fn make(&self) -> Option<ToolOutput> {
        self.node.breathe().await;
        while !self.surely_holds() {
            if !self.renew().await {
                self.node.saw(Sight::LeaseLostBeforeRunning);
                if !self.admit.idempotent {
                    self.record(ToolOutput::error("the call was held up and did not run")).await;
                }
                return None;
            }
        }
        match select(pin!(self.run()), pin!(self.keep_lease())).await {
            Either::Left((output, _)) => output.filter(|_| self.surely_holds()),
            Either::Right(((), running)) => {
                running.await;
                None
            }
        }
    }

    async fn run(&self) -> Option<ToolOutput> {
        let (node, call) = (self.node, &self.admit.call);
        node.sleep(node.millis(1..1500)).await;
        match &self.resumption {
            Some(resumption) => node.witness.resumed(node, &call.id, resumption),
            None if call.arguments["target"] == ASKS => {
                self.park().await;
                return None;
            }
            None => {}
        }
        let output = if node.chance(0.1) {
            ToolOutput::error("the tool failed")
        } else {
            node.witness.effect(node, &self.admit.call, self.attempt);
            ToolOutput::untrusted(format!("attempt {} worked", self.attempt))
        };
        node.sleep(node.millis(1..1500)).await;
        self.record(output.clone()).await;
        Some(output)
    }

    async fn park(&self) {
        let (session_id, call_id) = (self.admit.call.session_id.clone(), self.admit.call.id.clone());
        let expire_seconds = self.node.approval_lifetime.as_secs();
        let inquiry = Inquiry { text: "Which?".into(), choices: Vec::new(), expire_seconds, memo: None };
        let request = ParkCall { session_id, call_id, attempt: self.attempt, inquiry };
        self.node.call(Role::Receipts, clerk::park, request).await;
    }

    async fn record(&self, output: ToolOutput) {
        let (session_id, call_id) = (self.admit.call.session_id.clone(), self.admit.call.id.clone());
        let outcome = RecordOutcome { session_id, call_id, attempt: self.attempt, output };
        self.node.call(Role::Receipts, clerk::record_outcome, outcome).await;
    }

    fn surely_holds(&self) -> bool {
        self.node.scheduler.elapsed() - self.since.get() < LEASE / 2
    }

    async fn keep_lease(&self) {
        loop {
            self.node.sleep((self.since.get() + LEASE / 4).saturating_sub(self.node.scheduler.elapsed())).await;
            if !self.renew().await {
                return;
            }
        }
    }

    async fn renew(&self) -> bool {
        let asked_at = self.node.scheduler.elapsed();
        let renewal = RenewLease { call_id: self.admit.call.id.clone(), attempt: self.attempt };
        let holds = self.node.call(Role::Receipts, clerk::renew, renewal).await;
        if holds {
            self.since.set(asked_at);
        }
        holds
    }
}
