//! The form that makes or changes a schedule. A phrase is saved only as the cron that the person has been shown.

use askama::Template;
use axum::response::Response;
use schemas::{
    GroupId, Problem, ScheduleId,
    access::Right,
    perimeter::Exposure,
    schedules::{
        AddSchedule, ChangeSchedule, GetSchedule, HookSignature, Overlap, PreviewSchedule, Schedule, ScheduleFields,
        SchedulePreview, Timing, Trigger, parse_interval,
    },
};
use serde::Deserialize;

use crate::{
    frame::Section,
    input::{Form, Query, unless_blank},
    visitor::Visitor,
};

#[derive(Clone, Copy, Default, PartialEq, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
enum Kind {
    #[default]
    Cron,
    Once,
    Interval,
    Webhook,
    Github,
    Url,
    Folder,
    Email,
    Event,
}

const KINDS: [(Kind, &str); 9] = [
    (Kind::Cron, "By the calendar"),
    (Kind::Once, "Once"),
    (Kind::Interval, "At an interval"),
    (Kind::Webhook, "On a webhook"),
    (Kind::Github, "On a webhook from GitHub"),
    (Kind::Url, "When a page changes"),
    (Kind::Folder, "When a folder changes"),
    (Kind::Email, "On new mail"),
    (Kind::Event, "On an event on the bus"),
];

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Draft {
    id: Option<ScheduleId>,
    name: String,
    prompt: String,
    kind: Kind,
    /// What the kind needs: a phrase, a time, a URL, a path, a mailbox or a topic.
    when: String,
    every: String,
    senders: String,
    timezone: String,
    agent: String,
    model: String,
    #[serde(deserialize_with = "unless_blank")]
    workspace: Option<GroupId>,
    #[serde(deserialize_with = "unless_blank")]
    overlap: Option<Overlap>,
    deliver: String,
    /// Set by the button that only shows the times.
    preview: Option<String>,
}

#[derive(Template)]
#[template(path = "schedules/editor.html")]
struct Editor {
    draft: Draft,
    workspaces: Vec<String>,
    preview: Option<SchedulePreview>,
    refusal: Option<Problem>,
}

fn joined<T: ToString>(items: &[T]) -> String {
    items.iter().map(T::to_string).collect::<Vec<_>>().join(" ")
}

fn listed(typed: &str) -> impl Iterator<Item = &str> {
    // A comma within a URL is a part of it.
    let words = typed
        .split_whitespace()
        .flat_map(|word| word.split(move |mark| matches!(mark, ',' | ';') && !word.contains("://")));
    words.map(|word| word.trim_end_matches([',', ';'])).filter(|word| !word.is_empty())
}

impl Draft {
    fn of(schedule: Schedule) -> Self {
        let Timing { cron, at, every_seconds, trigger, timezone } = schedule.timing;
        let (kind, when, senders) = match (trigger, cron, at) {
            (Some(Trigger::Webhook { signature: HookSignature::Standard }), ..) => (Kind::Webhook, String::new(), None),
            (Some(Trigger::Webhook { signature: HookSignature::Github }), ..) => (Kind::Github, String::new(), None),
            (Some(Trigger::Url { url }), ..) => (Kind::Url, url, None),
            (Some(Trigger::Folder { path }), ..) => (Kind::Folder, path, None),
            (Some(Trigger::Email { mailbox, senders }), ..) => (Kind::Email, mailbox, Some(joined(&senders))),
            (Some(Trigger::Subject { topic, senders }), ..) => (Kind::Event, topic, Some(joined(&senders))),
            (None, Some(cron), _) => (Kind::Cron, cron, None),
            (None, None, Some(at)) => (Kind::Once, at.to_string(), None),
            (None, None, None) => (Kind::Interval, String::new(), None),
        };
        Self {
            id: Some(schedule.id),
            name: schedule.name,
            prompt: schedule.prompt,
            kind,
            when,
            every: every_seconds.map(|seconds| format!("{seconds}s")).unwrap_or_default(),
            senders: senders.unwrap_or_default(),
            timezone,
            agent: schedule.agent.unwrap_or_default(),
            model: schedule.model.unwrap_or_default(),
            workspace: schedule.workspace,
            overlap: Some(schedule.overlap),
            deliver: joined(&schedule.deliver),
            preview: None,
        }
    }

    fn fields(&self) -> Result<ScheduleFields, Problem> {
        let when = self.when.trim().to_owned();
        let trigger = match self.kind {
            Kind::Cron | Kind::Once | Kind::Interval => None,
            Kind::Webhook => Some(Trigger::Webhook { signature: HookSignature::Standard }),
            Kind::Github => Some(Trigger::Webhook { signature: HookSignature::Github }),
            Kind::Url => Some(Trigger::Url { url: when.clone() }),
            Kind::Folder => Some(Trigger::Folder { path: when.clone() }),
            Kind::Email => {
                Some(Trigger::Email { mailbox: when.clone(), senders: listed(&self.senders).map(Into::into).collect() })
            }
            Kind::Event => Some(Trigger::Subject {
                topic: when.clone(),
                senders: listed(&self.senders).map(str::parse).collect::<Result<_, _>>()?,
            }),
        };
        let is_paced = self.kind == Kind::Interval
            || (matches!(self.kind, Kind::Url | Kind::Folder | Kind::Email) && !self.every.trim().is_empty());
        Ok(ScheduleFields {
            prompt: Some(self.prompt.replace("\r\n", "\n")),
            name: Some(self.name.clone()),
            cron: (self.kind == Kind::Cron).then(|| when.clone()),
            at: (self.kind == Kind::Once).then_some(when),
            every_seconds: is_paced.then(|| parse_interval(&self.every)).transpose()?,
            trigger,
            timezone: Some(self.timezone.clone()).filter(|zone| !zone.trim().is_empty()),
            agent: Some(self.agent.clone()),
            model: Some(self.model.clone()),
            workspace: self.workspace.clone(),
            overlap: self.overlap,
            deliver: Some(listed(&self.deliver).map(str::parse).collect::<Result<_, _>>()?),
        })
    }
}

pub(super) async fn open(visitor: Visitor, Query(Draft { id, .. }): Query<Draft>) -> Response {
    let body = async {
        visitor.caller.context.require(Right::Run)?;
        let draft = match id {
            Some(id) => Draft::of(visitor.read(&GetSchedule { id }).await?),
            None => Draft { deliver: "inbox".into(), ..Draft::default() },
        };
        Ok(Editor { draft, workspaces: visitor.workspaces(), preview: None, refusal: None })
    };
    visitor.show(Section::SCHEDULES, "Edit a schedule", body).await
}

enum Outcome {
    Saved(ScheduleId),
    Shown(SchedulePreview),
}

/// Whatever goes wrong, the form comes back as it was filled in.
pub(super) async fn submit(visitor: Visitor, Form(mut draft): Form<Draft>) -> Response {
    let (preview, refusal) = match save(&visitor, &draft).await {
        Ok(Outcome::Saved(id)) => return visitor.redirect(&format!("schedules/{id}")),
        Ok(Outcome::Shown(preview)) => (Some(preview), None),
        Err(problem) => (None, Some(problem)),
    };
    draft.when = preview.as_ref().and_then(|preview| preview.cron.clone()).unwrap_or(draft.when);
    let status = refusal.as_ref().map(|problem| problem.status);
    let editor = Editor { draft, workspaces: visitor.workspaces(), preview, refusal };
    Visitor::refused(visitor.show(Section::SCHEDULES, "Edit a schedule", async { Ok(editor) }).await, status)
}

async fn save(visitor: &Visitor, draft: &Draft) -> Result<Outcome, Problem> {
    let (caller, fields) = (&visitor.caller, draft.fields()?);
    if fields.cron.is_some() || (draft.preview.is_some() && fields.trigger.is_none()) {
        let ScheduleFields { cron: phrase, at, every_seconds, timezone, .. } = fields.clone();
        let preview = caller.ask(&PreviewSchedule { phrase, cron: None, at, every_seconds, timezone }).await?;
        if draft.preview.is_some() || preview.cron != fields.cron {
            return Ok(Outcome::Shown(preview));
        }
    }
    // To a watch, an interval alone is only the pause between its looks.
    if let Some(id) = draft.id.clone().filter(|_| draft.kind == Kind::Interval)
        && let Some(Trigger::Url { .. } | Trigger::Folder { .. } | Trigger::Email { .. }) =
            caller.ask(&GetSchedule { id }).await?.timing.trigger
    {
        return Err(Problem::invalid("a watch cannot become an interval; make a new schedule"));
    }
    let saved = match draft.id.clone() {
        Some(id) => caller.ask(&ChangeSchedule { id, fields }).await,
        None => {
            caller
                .ask(&AddSchedule {
                    id: ScheduleId::generate(),
                    fields,
                    session_id: None,
                    exposure: Exposure::default(),
                })
                .await
        }
    };
    saved.map(|schedule| Outcome::Saved(schedule.id))
}
