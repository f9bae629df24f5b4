//! Breakers count what services report. A trip opens an incident or joins the open one, and a person closes it.

use std::{sync::Arc, time::Duration};

use bus::Request;
use kit::metrics;
use schemas::{
    Code, Context, IncidentId, Page, Problem, Timestamp,
    catalogue::metrics::{BREAKER_TRIPS, DLP_HITS},
    containment::*,
    dlp::{DlpHit, DlpStage},
    money::Money,
    policy::PolicyScope,
    receipts::RecordNote,
    text,
};

use crate::{
    gate::Gate,
    store::{Change, Counter},
};

const KEPT_TRIPS: usize = 50;
const USUAL_MIN_CALLS: u32 = 10;
const MAX_NOTE_BYTES: usize = 4000;

pub(crate) async fn list(gate: Arc<Gate>, request: Request<ListIncidents>) -> Result<Page<Incident>, Problem> {
    let incidents = gate.store(&request.context).incidents(&request.body).await?;
    Ok(Page::newest_first(incidents, |incident| (incident.created_at, incident.id.as_str())))
}

pub(crate) async fn get(gate: Arc<Gate>, request: Request<GetIncident>) -> Result<Incident, Problem> {
    let id = &request.body.id;
    gate.store(&request.context).incident(id).await?.ok_or_else(|| Problem::not_found("incident", id))
}

pub(crate) async fn close(gate: Arc<Gate>, request: Request<CloseIncident>) -> Result<Incident, Problem> {
    let (context, CloseIncident { id, note }) = (&request.context, request.body);
    if note.as_ref().is_some_and(|note| note.len() > MAX_NOTE_BYTES) {
        return Err(Problem::new(Code::TooLarge, format!("`note` takes at most {MAX_NOTE_BYTES} bytes")));
    }
    if context.access.as_ref().is_some_and(|access| !access.is_person) {
        return Err(Problem::forbidden("a person closes an incident, and not a service account"));
    }
    let mut change = gate.store(context).change().await?;
    let mut incident = change.incident(&id).await?.ok_or_else(|| Problem::not_found("incident", &id))?;
    if incident.status == IncidentStatus::Open {
        let (closed_at, closed_by) = (Some(Timestamp::now()), Some(context.actor.clone()));
        incident = Incident { status: IncidentStatus::Closed, closed_at, closed_by, note, ..incident };
        change.put_incident(&incident).await?;
        change.reset_all(&incident.agent, incident.signal).await?;
        change.audit(context, "incident_closed", facts(&incident)).await?;
    }
    gate.enact(context, change, false).await?;
    Ok(incident)
}

pub(crate) async fn report(gate: Arc<Gate>, request: Request<ReportSignal>) -> Result<(), Problem> {
    gate.observe(&request.context, &request.body).await
}

impl Gate {
    pub(crate) async fn observe(&self, context: &Context, report: &ReportSignal) -> Result<(), Problem> {
        let (book, now) = (self.rulebook(context, Duration::ZERO).await?, Timestamp::now());
        let (mut change, mut contains) = (self.store(context).change().await?, false);
        if let Observation::Dlp { stage, hits } = &report.observation {
            change.note(context, note_of_hits(report, *stage, hits), now).await?;
        }
        // A version under test must not get the one in use suspended.
        for (row, breaker) in book.guard().breakers(&report.setting).filter(|_| !context.is_rehearsal()) {
            let Some(amount) = amount(breaker.signal, &report.observation) else { continue };
            // What an agent has others do counts against a breaker of its own.
            let agent = if let PolicyScope::Agent(agent) = &row.draft.scope { agent } else { report.setting.agent() };
            let counter = Counter { agent, signal: breaker.signal, breaker: row.basis() };
            let window = Duration::from_secs(breaker.window_seconds.get().into());
            let (reports, sum) = change.count(&counter, (&report.key, amount), now, now + window).await?;
            if let Some(measured) = measure(breaker, reports, sum) {
                change.reset(&counter).await?;
                let trip = Trip { at: now, basis: row.basis(), measured, task_id: report.task_id.clone() };
                contains |= record_trip(&mut change, agent, breaker, trip).await?;
            }
        }
        if contains {
            return self.enact(context, change, false).await;
        }
        change.commit().await.map(|()| self.outbox.flush())
    }
}

/// What an observation adds to a signal, unless it is none of that signal's business.
fn amount(signal: Signal, observation: &Observation) -> Option<u64> {
    match (signal, observation) {
        (Signal::ErrorRate, Observation::Call { is_error, .. }) => Some((*is_error).into()),
        (Signal::Spend, Observation::Call { cost, .. }) => cost.map(Money::nanos),
        (Signal::Denials, Observation::Denial) => Some(1),
        (Signal::DlpHits, Observation::Dlp { hits, .. }) => Some(hits.iter().map(|hit| u64::from(hit.count)).sum()),
        _ => None,
    }
}

/// In words, if it trips the breaker.
fn measure(breaker: &Breaker, reports: u64, sum: u64) -> Option<String> {
    let (level, words) = match breaker.signal {
        Signal::ErrorRate if reports < breaker.min_calls.map_or(USUAL_MIN_CALLS, Into::into).into() => return None,
        Signal::ErrorRate => (sum as f64 / reports as f64, format!("{sum} of {reports} calls failed")),
        Signal::Spend => (Money::from_nanos(sum).dollars(), format!("${} spent", Money::from_nanos(sum))),
        Signal::Denials => (sum as f64, format!("{sum} denied")),
        Signal::DlpHits => (sum as f64, format!("{sum} matched by DLP")),
    };
    (level >= breaker.limit).then(|| format!("{words} within {} s", breaker.window_seconds))
}

/// Returns whether the agent is now held more tightly.
async fn record_trip(change: &mut Change<'_>, agent: &str, breaker: &Breaker, trip: Trip) -> Result<bool, Problem> {
    let mut incident = change.open_incident(agent, breaker.signal).await?.unwrap_or_else(|| Incident {
        id: IncidentId::generate(),
        agent: agent.into(),
        signal: breaker.signal,
        status: IncidentStatus::Open,
        containment: Containment::Notify,
        trip_count: 0,
        trips: Vec::new(),
        created_at: trip.at,
        closed_at: None,
        closed_by: None,
        note: None,
    });
    let tightens = breaker.containment > incident.containment;
    (incident.containment, incident.trip_count) =
        (incident.containment.max(breaker.containment), incident.trip_count + 1);
    tracing::warn!(org = %change.org(), incident = %incident.id, agent, "a breaker has tripped: {}", trip.measured);
    metrics::count(BREAKER_TRIPS, [&breaker.signal.to_string()]);
    let told =
        facts(&incident).into_iter().chain([("breaker", trip.basis.clone()), ("measured", trip.measured.clone())]);
    change.audit(&Context::system(change.org().clone()), "breaker_tripped", told).await?;
    incident.trips.push(trip);
    incident.trips.drain(..incident.trips.len().saturating_sub(KEPT_TRIPS));
    change.put_incident(&incident).await.map(|()| tightens)
}

fn facts(incident: &Incident) -> [(&'static str, String); 4] {
    let Incident { id, agent, signal, containment, .. } = incident;
    [
        ("incident", id.to_string()),
        ("agent", agent.clone()),
        ("signal", signal.to_string()),
        ("containment", containment.to_string()),
    ]
}

fn note_of_hits(report: &ReportSignal, stage: DlpStage, hits: &[DlpHit]) -> RecordNote {
    let mut found = Vec::new();
    for DlpHit { name, basis, action, count } in hits {
        metrics::add(DLP_HITS, [&stage.to_string(), &action.to_string()], (*count).into());
        found.push(format!("{action} {count} {name} ({basis})"));
    }
    let facts = [("stage", stage.to_string()), ("hits", text::preview(&found.join(", "), MAX_NOTE_BYTES))];
    let task = report.task_id.as_ref().map(|id| ("task_id", id.to_string()));
    let facts = facts.into_iter().chain(task).map(|(name, value)| (name.to_owned(), value)).collect();
    RecordNote {
        key: format!("dlp:{}", report.key),
        session_id: report.session_id.clone(),
        topic: "dlp_hit".into(),
        facts,
    }
}
