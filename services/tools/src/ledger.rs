//! The membrane's requests to `receipts`, and its reports to the breakers.

use std::{future::Future, time::Duration};

use bus::Bus;
use guard::Guards;
use schemas::{
    CallId, Context, Endpoint, Problem,
    call::ToolCall,
    containment::{Observation, ReportSignal},
    evaluations::{FindRecording, Recording},
    policy::Setting,
    questions::ParkCall,
    receipts::{Admission, Admit, RecordOutcome, RenewLease},
};

const PAUSE_AFTER_FAULT: Duration = Duration::from_millis(500);

/// Each method outlasts any restart of `receipts` or of the bus.
pub(crate) trait Ledger: Sync {
    fn admit(&self, request: &Admit) -> impl Future<Output = Result<Admission, Problem>> + Send;
    fn renew(&self, request: &RenewLease) -> impl Future<Output = Result<bool, Problem>> + Send;
    fn record(&self, request: &RecordOutcome) -> impl Future<Output = Result<(), Problem>> + Send;
    fn park(&self, request: &ParkCall) -> impl Future<Output = Result<(), Problem>> + Send;

    /// What a rehearsal answers a call with, if its case has a result for it.
    fn recording(&self, _call: &FindRecording) -> impl Future<Output = Result<Option<Recording>, Problem>> + Send {
        async { Ok(None) }
    }

    /// Only this one gives up, since a result must not wait for it.
    fn mention(&self, _call: &ToolCall, _about: &str, _seen: Observation) -> impl Future<Output = ()> + Send {
        async {}
    }
}

pub(crate) struct Receipts<'a> {
    pub(crate) bus: &'a Bus,
    pub(crate) context: &'a Context,
    pub(crate) guards: &'a Guards,
    pub(crate) watches_errors: bool,
}

impl Ledger for Receipts<'_> {
    async fn admit(&self, request: &Admit) -> Result<Admission, Problem> {
        self.bus.call(self.context, request, Duration::MAX).await
    }

    async fn renew(&self, request: &RenewLease) -> Result<bool, Problem> {
        self.bus.call(self.context, request, Duration::MAX).await
    }

    async fn record(&self, request: &RecordOutcome) -> Result<(), Problem> {
        self.end_attempt(&request.call_id, request).await
    }

    async fn park(&self, request: &ParkCall) -> Result<(), Problem> {
        self.end_attempt(&request.call_id, request).await
    }

    async fn recording(&self, call: &FindRecording) -> Result<Option<Recording>, Problem> {
        self.bus.call(self.context, call, Duration::MAX).await
    }

    async fn mention(&self, call: &ToolCall, about: &str, seen: Observation) {
        if self.watches_errors || !matches!(seen, Observation::Call { .. }) {
            let report = ReportSignal::of_call(call, &Setting::of_call(self.context, call), about, seen);
            self.guards.mention(self.context, &report).await;
        }
    }
}

impl Receipts<'_> {
    /// Also outlasts a fault such as a full disk, since only this process knows how the attempt ended.
    async fn end_attempt(&self, call: &CallId, request: &impl Endpoint<Reply = ()>) -> Result<(), Problem> {
        loop {
            match self.bus.call(self.context, request, Duration::MAX).await {
                Err(problem) if problem.status >= 500 => {
                    tracing::warn!(%call, %problem, "could not record the end of an attempt; trying again");
                    tokio::time::sleep(PAUSE_AFTER_FAULT).await;
                }
                done => return done,
            }
        }
    }
}
