//! The background check of the stored chains, and the alarm that a break raises.

use std::{sync::Arc, time::Duration};

use bus::Request;
use kit::config;
use schemas::{
    Code, Context, OrgId, Problem, Timestamp,
    evidence::{Alarm, AlarmState, ClearAlarm, GetAlarm},
    text,
};

use crate::{
    Receipts,
    anchor::Witnesses,
    audit::Auditor,
    store::Watch,
    verify::{Pins, Verifier},
};

/// The longest wait between two looks for what is due, and so also before a failed delivery is tried again.
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
const MAX_CAUSE_BYTES: usize = 500;

pub(crate) struct Watcher {
    auditor: Arc<Auditor>,
    witnesses: Witnesses,
    check_every: Duration,
    checkpoint_every: Duration,
}

impl Watcher {
    pub(crate) fn new(auditor: Arc<Auditor>, settings: &config::Receipts) -> anyhow::Result<Self> {
        let [check_every, checkpoint_every] = [settings.check_seconds, settings.checkpoint_seconds]
            .map(|seconds| Duration::from_secs(seconds.get().into()));
        Ok(Self { auditor, witnesses: Witnesses::of(settings)?, check_every, checkpoint_every })
    }

    /// What is due is found in the store, so replicas seldom repeat each other and a restart repeats nothing.
    pub(crate) async fn run(self) {
        loop {
            tokio::time::sleep(self.check_every.min(self.checkpoint_every).min(LONGEST_PAUSE)).await;
            if let Err(error) = self.round().await {
                tracing::error!("the check of the receipts, or their checkpoint, is held up: {error:#}");
            }
        }
    }

    async fn round(&self) -> anyhow::Result<()> {
        let receipts = &self.auditor.receipts;
        let (latest, mut pins) = (receipts.store.installation_checkpoint().await?, Pins::default());
        let unsound = match &latest {
            Some((_, line)) => pins.add(line.as_bytes(), &receipts.own_trust().await?).err(),
            None => None,
        };
        if let Some(fault) = unsound {
            let (org, cause) =
                (OrgId::default(), format!("the installation's checkpoint is damaged: {}", fault.detail));
            self.conclude(&org, receipts.store.org(&org).watch().await?.accepted, Some((1, cause))).await?;
        }
        let is_due = latest.is_none_or(|(at, _)| Timestamp::now().since(at) >= self.checkpoint_every);
        let mut orgs = receipts.store.orgs().await?;
        orgs.extend(pins.organisations().cloned());
        // A new checkpoint takes the last one's place, so every chain is first held against that.
        let mut delay = Ok(());
        for org in &orgs {
            // One organisation's trouble leaves no other unchecked.
            delay = delay.and(self.check(org, &pins, is_due).await);
        }
        delay?;
        if is_due {
            let (at, line) = receipts.installation_checkpoint().await?;
            self.witnesses.tell(&line).await?;
            receipts.store.keep_installation_checkpoint(at, &line).await?;
        }
        Ok(())
    }

    async fn check(&self, org: &OrgId, pins: &Pins, holds_head: bool) -> Result<(), Problem> {
        let (receipts, pins) = (&self.auditor.receipts, pins.of(org).map_err(Problem::internal)?);
        let Watch { state, accepted } = receipts.store.org(org).watch().await?;
        let is_due = state.checked_at.is_none_or(|at| Timestamp::now().since(at) >= self.check_every);
        if state.alarm.is_some() || !(is_due || holds_head && !receipts.still_holds(org, &pins).await?) {
            return Ok(());
        }
        let verifier = Verifier::new(receipts.own_trust().await?, None).after(accepted).against(pins);
        let fault = match self.auditor.walk(&Context::system(org.clone()), None, verifier).await {
            // An outage is `unavailable`. This is a row that cannot be read.
            Err(damage) if damage.code == Code::Internal => Some((1, damage.detail)),
            walked => walked?.err().map(|fault| (fault.line.unwrap_or(1), fault.detail)),
        };
        self.conclude(org, accepted, fault).await
    }

    async fn conclude(&self, org: &OrgId, accepted: u64, fault: Option<(u64, String)>) -> Result<(), Problem> {
        let receipts = &self.auditor.receipts;
        let alarm = fault.map(|(position, cause)| Alarm {
            raised_at: Timestamp::now(),
            position,
            cause: text::preview(&cause, MAX_CAUSE_BYTES),
        });
        let is_news = receipts.store.note_check(org, accepted, alarm.as_ref()).await?;
        let Some(alarm) = alarm.filter(|_| is_news) else { return Ok(()) };
        tracing::error!(%org, position = alarm.position, "the stored receipts are broken, and calls are refused: {}", alarm.cause);
        receipts.note_alarm(&Context::system(org.clone()), "alarm_raised", &alarm).await
    }
}

impl Receipts {
    /// Whether the system chain still has the receipt that the installation's checkpoint names.
    async fn still_holds(&self, org: &OrgId, pins: &Pins) -> Result<bool, Problem> {
        let Some(head) = pins.system_head() else { return Ok(true) };
        let lines = self.store.org(org).lines(Some(crate::format::SYSTEM_CHAIN), head.seq - 1, head.seq).await?;
        Ok(lines.first().is_some_and(|line| line.starts_with(&format!(r#"{{"hash":"{}""#, head.hash))))
    }

    async fn note_alarm(&self, context: &Context, topic: &str, alarm: &Alarm) -> Result<(), Problem> {
        self.note(context, topic, &alarm.raised_at.to_string(), [("position", alarm.position.to_string())]).await
    }
}

pub(crate) async fn get_alarm(receipts: Arc<Receipts>, request: Request<GetAlarm>) -> Result<AlarmState, Problem> {
    Ok(receipts.store.org(&request.context.org).watch().await?.state)
}

/// The alarm goes last, so that a crash leaves it standing.
pub(crate) async fn clear_alarm(receipts: Arc<Receipts>, request: Request<ClearAlarm>) -> Result<AlarmState, Problem> {
    let (context, store) = (&request.context, receipts.store.org(&request.context.org));
    if let Some(alarm) = store.watch().await?.state.alarm {
        receipts.note_alarm(context, "alarm_cleared", &alarm).await?;
        // The checkpoint itself is the first receipt that later checks read.
        let checkpoint = receipts.checkpoint(context).await?;
        receipts.pin_anew(&context.org, checkpoint.head).await?;
        receipts.store.clear_alarm(&context.org, checkpoint.serial - 1).await?;
    }
    Ok(store.watch().await?.state)
}
