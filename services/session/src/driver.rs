//! The shell around one session: commit the events, perform the actions, report, and only then acknowledge.

mod blame;
mod checkpoint;
mod log;
mod moving;
mod review;
mod spans;

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use bus::Delivery;
use futures::TryFutureExt;
use kit::fail_point::fail_point;
use schemas::{OrgId, Problem, SessionId, TaskId, Timestamp, event::Writer, session::WakeReason};
use tokio::{
    sync::mpsc::UnboundedReceiver,
    task::{AbortHandle, JoinError, JoinSet},
    time::{Instant, sleep_until, timeout},
};

use self::{checkpoint::Memory, spans::Spans};
use crate::{
    Sessions, actions, door,
    drivers::{Mail, Parcel},
    letters,
    report::Report,
    turn::{Action, Custody, Input, Outcome, Past, Session},
};

/// Progress that no one waits for reaches the lists this much later, so a quick task writes its row once.
const REPORT_LAG: Duration = Duration::from_millis(250);
/// How often a driver reads its log in case a nudge was lost.
const RECHECK: Duration = Duration::from_secs(5);
/// How long a new task waits for the catalogue, to save the entry that would start it later.
const CATALOGUE_PATIENCE: Duration = Duration::from_millis(50);

struct Hold {
    delivery: Delivery,
    writer: Writer,
    /// Kept in case the session moves.
    input: Input,
    strikes: Option<letters::Strikes>,
}

pub(crate) struct Driver {
    sessions: Arc<Sessions>,
    session: Session,
    spans: Spans,
    memory: Memory,
    /// Where the log ends, as far as this driver knows.
    sequence: u64,
    checked_at: Instant,
    /// The log was full or away at the last try.
    has_stalled: bool,
    holds: Vec<Hold>,
    /// The message that is being taken in. It answers for a failure meanwhile.
    reading: Option<String>,
    /// The latest task that was found not to be held for review.
    free_task: Option<TaskId>,
    started: HashMap<Action, AbortHandle>,
    actions: JoinSet<(Action, Outcome)>,
    /// Tasks that have changed since they were last reported, and since when.
    owed: BTreeSet<TaskId>,
    owed_since: Instant,
    /// At most one at a time, so that notices keep their order. One with a checkpoint yields what that forgot.
    reports: JoinSet<Result<Option<Past>, Problem>>,
    withdrawals: JoinSet<Result<(), Problem>>,
}

impl Driver {
    pub(crate) fn new(sessions: Arc<Sessions>, org: OrgId, id: SessionId) -> Self {
        Self {
            sessions,
            session: Session::new(id, org),
            spans: Spans::default(),
            memory: Memory::default(),
            sequence: 0,
            checked_at: Instant::now(),
            has_stalled: false,
            holds: Vec::new(),
            reading: None,
            free_task: None,
            started: HashMap::new(),
            actions: JoinSet::new(),
            owed: BTreeSet::new(),
            owed_since: Instant::now(),
            reports: JoinSet::new(),
            withdrawals: JoinSet::new(),
        }
    }

    pub(crate) async fn run(mut self, first: Mail, mut mailbox: UnboundedReceiver<Mail>) {
        if let Err(problem) = letters::unwound(self.serve(first, &mut mailbox)).await {
            // A message that was being taken in may be about another task.
            let task = self.session.current().filter(|_| self.reading.is_none());
            let scope = self.spans.scope(task.map(|task| &task.task_id));
            match self.reading.take().or_else(|| Some(self.lead()?.delivery.id.clone())) {
                Some(input) => scope.around(letters::strike(&self.sessions, &input, &problem)).await,
                None => tracing::error!(session = %self.session.id(), %problem, "a session's driver failed"),
            }
        }
    }

    async fn serve(&mut self, first: Mail, mailbox: &mut UnboundedReceiver<Mail>) -> Result<(), Problem> {
        let witness = self.sessions.witness.clone();
        self.read_mail(first).await?;
        loop {
            witness.watch(self.suspect(), self.reconcile()).await?;
            if self.holds.is_empty() && self.sessions.drivers.retire(self.session.org(), self.session.id(), mailbox) {
                return Ok(());
            }
            let alarm = self.next_alarm();
            tokio::select! {
                Some(mail) = mailbox.recv() => self.read_mail(mail).await?,
                Some(done) = self.actions.join_next() => witness.watch(self.suspect(), self.take_outcomes(done)).await?,
                Some(done) = self.reports.join_next() => done.map_err(Problem::internal)??.iter().for_each(|past| self.forget(past)),
                Some(done) = self.withdrawals.join_next() => done.map_err(Problem::internal)??,
                () = sleep_until(alarm) => witness.watch(self.suspect(), self.check_clock()).await?,
            }
        }
    }

    async fn read_mail(&mut self, mail: Mail) -> Result<(), Problem> {
        let Mail::Input(parcel) = mail else { return self.refresh().await };
        self.reading = Some(parcel.delivery.id.clone());
        let witness = self.sessions.witness.clone();
        witness.watch(letters::suspect(&parcel.delivery), self.take_in(*parcel)).await?;
        self.reading = None;
        Ok(())
    }

    async fn take_in(&mut self, parcel: Parcel) -> Result<(), Problem> {
        let Parcel { delivery, mut input, strikes, entering: _entering } = parcel;
        let worker = self.sessions.bus.instance().clone();
        let writer = Writer { input: delivery.id.clone(), delivery: delivery.attempt, worker };
        self.holds.retain(|hold| hold.writer.input != writer.input);
        self.holds.push(Hold { delivery, writer: writer.clone(), input: input.clone(), strikes: strikes.clone() });
        // A new session's log is taken to be empty. If it is not, the append says so.
        let opens_session = matches!(&input, Input::Task { submission, .. } if door::opens_session(submission));
        if self.sequence > 0 || !opens_session {
            Box::pin(self.catch_up(&input, &writer)).await?;
        }
        self.owe(self.session.touched_by(&writer.input).cloned().collect());
        if let Some(strikes) = strikes.filter(letters::Strikes::condemn) {
            return Box::pin(self.give_up(&input, &writer, &strikes)).await;
        }
        if let Input::Task { submission, tools } = &mut input {
            // A repeat of a task that has ended is answered with its result again.
            self.owe(vec![submission.task_id.clone()]);
            let toolbox = timeout(CATALOGUE_PATIENCE, self.sessions.toolbox(submission)).await;
            *tools = toolbox.ok().and_then(Result::ok).map(|toolbox| toolbox.offer.clone());
        }
        let is_restored = !self.sessions.restores.is_empty();
        if let Some(hold) = self.holds.last().filter(|_| is_restored) {
            Box::pin(self.sessions.hold_if_old(&self.session, &hold.delivery, &input)).await?;
        }
        let may_relieve = matches!(input, Input::Wake(WakeReason::Cancel { .. } | WakeReason::Resume));
        self.commit(&[input], &writer).await?;
        if may_relieve && is_restored {
            Box::pin(self.relieve_stood_down(&writer)).await?;
        }
        if may_relieve { Box::pin(self.relieve_dead_driver(&writer)).await } else { Ok(()) }
    }

    async fn take_outcomes(&mut self, first: Result<(Action, Outcome), JoinError>) -> Result<(), Problem> {
        let mut inputs = Vec::new();
        for done in std::iter::once(first).chain(std::iter::from_fn(|| self.actions.try_join_next())) {
            match done {
                Ok((action, outcome)) => {
                    self.started.remove(&action);
                    inputs.push(Input::Done(action, outcome));
                }
                Err(dropped) if dropped.is_cancelled() => {}
                Err(panic) => return Err(Problem::internal(panic)),
            }
        }
        self.session.current().inspect(|task| letters::poison_point(&task.task_id));
        self.commit_as_driver(&inputs).await
    }

    async fn check_clock(&mut self) -> Result<(), Problem> {
        if self.checked_at.elapsed() >= RECHECK {
            self.refresh().await?;
        }
        self.commit_as_driver(&[Input::Deadline]).await
    }

    fn next_alarm(&self) -> Instant {
        let deadline = self.session.deadline(&self.sessions.limits).filter(|_| self.driving().is_some());
        let deadline = deadline.map(|deadline| Instant::now() + deadline.since(Timestamp::now()).min(RECHECK));
        let report = (!self.owed.is_empty() && self.reports.is_empty()).then(|| self.owed_since + REPORT_LAG);
        deadline.into_iter().chain(report).fold(self.checked_at + RECHECK, Instant::min)
    }

    fn driving(&self) -> Option<&Writer> {
        self.session.driver().filter(|&driver| self.holds.iter().any(|hold| hold.writer == *driver))
    }

    async fn commit_as_driver(&mut self, inputs: &[Input]) -> Result<(), Problem> {
        match self.driving().cloned() {
            Some(writer) => self.commit(inputs, &writer).await,
            None => Ok(()),
        }
    }

    fn owe(&mut self, tasks: Vec<TaskId>) {
        if self.owed.is_empty() {
            self.owed_since = Instant::now();
        }
        self.owed.extend(tasks);
    }

    /// Brings what this process is doing into line with the log.
    async fn reconcile(&mut self) -> Result<(), Problem> {
        while let Some(at) = self.find(Custody::TakeOver) {
            self.append(&self.session.claim(&self.holds[at].writer, Timestamp::now())).await?;
        }
        if let Some(to) = self.session.moved_to() {
            return Box::pin(self.hand_over(to.clone())).await;
        }
        while let Some(at) = self.find(Custody::Yield) {
            self.holds.swap_remove(at);
        }
        if !self.sessions.restores.is_empty() {
            Box::pin(self.stand_down_if_held()).await?;
        }
        self.align_actions();
        self.report_if_due()?;
        while self.owed.is_empty()
            && self.reports.is_empty()
            && self.withdrawals.is_empty()
            && let Some(at) = self.find(Custody::Finish)
        {
            fail_point("session.before_ack");
            self.holds.swap_remove(at).delivery.ack().await;
            fail_point("session.after_ack");
        }
        Ok(())
    }

    fn find(&self, custody: Custody) -> Option<usize> {
        let now = Timestamp::now();
        self.holds.iter().position(|hold| self.session.custody(&hold.writer, now, &self.sessions.limits) == custody)
    }

    fn align_actions(&mut self) {
        let wanted = if self.driving().is_some() { self.session.actions() } else { Vec::new() };
        self.started.extract_if(|action, _| !wanted.contains(action)).for_each(|(_, running)| running.abort());
        for action in wanted {
            if !self.started.contains_key(&action)
                && let Some(work) = actions::begin(&self.sessions, &self.session, &action)
            {
                let work = self.watch(work);
                self.started.insert(action.clone(), self.actions.spawn(async move { (action, work.await) }));
            }
        }
    }

    fn report_if_due(&mut self) -> Result<(), Problem> {
        let is_due = || {
            self.owed_since.elapsed() >= REPORT_LAG
                || self.find(Custody::Finish).is_some()
                || self.owed.iter().any(|task| self.session.ended(task).is_some())
        };
        if self.owed.is_empty() || !self.reports.is_empty() || !is_due() {
            return Ok(());
        }
        let scope = self.spans.scope(self.owed.first().filter(|_| self.owed.len() == 1));
        let (checkpoint, past) = self.checkpoint_if_due()?.unzip();
        let report = Report::of(&self.session, &std::mem::take(&mut self.owed)).with(checkpoint);
        if let Some(withdrawal) = report.withdrawal(&self.sessions) {
            self.withdrawals.spawn(self.watch(scope.clone().around(withdrawal)));
        }
        let sent = Box::pin(report.send(self.sessions.clone())).map_ok(|()| past);
        self.reports.spawn(self.watch(scope.around(sent)));
        Ok(())
    }
}
