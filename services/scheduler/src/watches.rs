//! Triggers that Chancery has to look at. The first look only learns how things stand. What a look has seen is stored
//! together with the runs that it calls for.

use std::{sync::Arc, time::Duration};

use anyhow::{Context as _, ensure};
use documents::Content;
use schemas::{
    Context, Problem, RunId, Timestamp,
    access::Right,
    errand::Enclosure,
    inbox::NoticeKind,
    perimeter::Labels,
    policy::{ExplainCall, PolicyFinding},
    receipts::Decision,
    schedules::{RunCause, RunStatus, Stamps, SurveyFolder, Trigger},
    text,
};
use serde::{Deserialize, Serialize};
use serde_json::json;
use similar::TextDiff;

use crate::{
    PATIENCE, Scheduler, inbox,
    mail::Bookmark,
    plan::{Plan, payload},
    store::Watch,
    timing,
};

const LOOK_TIME: Duration = Duration::from_secs(50);
const LEASE: Duration = Duration::from_secs(60);
const LONGEST_BACK_OFF: Duration = Duration::from_secs(900);
const MAX_PAGE_BYTES: usize = 1 << 20;

#[derive(PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Sight {
    Page(String),
    Folder(Stamps),
    Mailbox(Bookmark),
}

struct Look {
    sight: Sight,
    /// One for each run.
    news: Vec<Enclosure>,
    labels: Labels,
}

pub(crate) async fn look(scheduler: Arc<Scheduler>) -> Result<Option<Timestamp>, Problem> {
    let Some(room) = scheduler.watchers.room() else { return Ok(None) };
    let (next, now) = (scheduler.store.next_look(&room).await?, Timestamp::now());
    if next.is_none_or(|next| next > now) {
        return Ok(next);
    }
    for watch in scheduler.store.lease_watches(now + LEASE, &room).await? {
        scheduler.watchers.put(&scheduler.bus, watch.org.clone(), scheduler.clone().keep_watch(watch));
    }
    Ok(Some(now))
}

impl Scheduler {
    /// A watch may do only what policy does not deny its creator's agent. Returns the labels of that tool's results.
    pub(crate) async fn leave_to_look(&self, plan: &Plan) -> Result<Labels, Problem> {
        let (tool, arguments) = match &plan.schedule.timing.trigger {
            Some(Trigger::Url { url }) => {
                outbound::parse_url(url).map_err(|error| Problem::invalid(error.to_string()))?;
                ("web_fetch", json!({"url": url}))
            }
            Some(Trigger::Folder { path }) => ("fs_list", json!({"path": path})),
            _ => return Ok(Labels::new()),
        };
        let (agent, workspace) = (plan.schedule.agent.clone(), plan.schedule.workspace.clone());
        let call = ExplainCall {
            tool: Some(tool.into()),
            arguments: Some(arguments),
            agent,
            workspace,
            ..ExplainCall::default()
        };
        let explanation = self.bus.call(&Context { workspace: None, ..plan.creator() }, &call, PATIENCE).await?;
        match explanation.finding {
            PolicyFinding { decision: Decision::Deny, reason, .. } => {
                Err(Problem::forbidden(format!("it cannot be watched: {reason}")))
            }
            _ => Ok(self.guards.of(&plan.org).await?.labels_of_tool(&plan.setting(), tool)),
        }
    }

    async fn keep_watch(self: Arc<Self>, watch: Watch) -> Result<(), Problem> {
        let Some(plan) = self.store.find(&watch.schedule_id).await? else { return Ok(()) };
        let pause = timing::pause(&plan.schedule.timing).filter(|_| plan.is_active());
        // A schedule that is full loses nothing by not looking.
        let looked = if pause.is_none() || plan.is_full() {
            None
        } else {
            let looked = tokio::time::timeout(LOOK_TIME, self.look_once(&plan, watch.sight.as_ref())).await;
            let is_ours = |error: &anyhow::Error| {
                error.downcast_ref::<Problem>().is_some_and(|problem| !problem.blames_message())
            };
            Some(looked.context("the look took too long").flatten())
                .filter(|looked| !looked.as_ref().is_err_and(is_ours))
        };
        let (failures, sight) = match &looked {
            None => (watch.failures, None),
            Some(Err(_)) => (watch.failures + 1, None),
            Some(Ok(look)) => (0, Some(&look.sight).filter(|sight| Some(*sight) != watch.sight.as_ref())),
        };
        let (mut change, now) = (self.store.change(&plan.org).await?, Timestamp::now());
        let next = pause.map(|pause| now + (pause * 2_u32.pow(failures.min(10))).min(LONGEST_BACK_OFF.max(pause)));
        let (true, Some(looked)) = (change.end_look(&watch, next, failures, sight).await?, looked) else {
            return self.commit(change).await;
        };
        let (mut plan, mut firings) = (change.plan(&watch.schedule_id).await?, Vec::new());
        if !plan.is_active() {
            return Ok(());
        }
        (plan.schedule.last_looked_at, plan.schedule.trouble) = (Some(now), None);
        // The first good look after a restore finds all that has happened since the copy, so that was due before.
        let is_behind = |since: &Timestamp| plan.last_good_look_at.unwrap_or(plan.schedule.created_at) <= *since;
        let due_at = self.restored_since.filter(is_behind).unwrap_or(now);
        plan.last_good_look_at = looked.is_ok().then_some(now).or(plan.last_good_look_at);
        match looked {
            Ok(Look { news, labels, .. }) => firings.extend(news.into_iter().map(|news| {
                let mut firing = plan.fire(RunId::generate(), RunCause::Trigger, Some(news), now);
                (firing.run.labels, firing.run.due_at) = (labels.clone(), due_at);
                firing
            })),
            Err(cause) => {
                let reason = format!("The look failed: {}", text::preview(&format!("{cause:#}"), 500));
                plan.schedule.trouble = Some(reason.clone());
                // An outage is told once, and does not count towards a pause: a quiet watch has no good run to end the row.
                if failures == 1 {
                    let mut failed = plan.draft(RunId::generate(), RunCause::Trigger, now);
                    failed.end(RunStatus::Failed, Some(reason.clone()), now);
                    inbox::tell(&mut change, &plan, Some(&failed), NoticeKind::Failure, reason).await?;
                    firings.push(failed);
                }
            }
        }
        change.save_plans([&plan]).await?;
        change.save_runs(firings.iter().map(|firing| (&plan, firing)).collect::<Vec<_>>()).await?;
        self.commit(change).await
    }

    async fn look_once(&self, plan: &Plan, before: Option<&Sight>) -> anyhow::Result<Look> {
        let creator = self.clearances.cleared(&plan.creator()).await?;
        let mut labels = self.leave_to_look(plan).await?;
        let (sight, news) = match plan.schedule.timing.trigger.as_ref().context("it has no trigger")? {
            Trigger::Url { url } => (Sight::Page(self.read_page(plan, url).await?), Vec::new()),
            Trigger::Folder { path } => {
                let survey = self
                    .bus
                    .call(&plan.creator(), &SurveyFolder { path: path.clone(), setting: plan.setting() }, PATIENCE)
                    .await?;
                labels.extend(survey.labels);
                (Sight::Folder(survey.stamps), Vec::new())
            }
            Trigger::Email { mailbox, senders } => {
                creator.require(Right::Admin)?;
                let bookmark = if let Some(Sight::Mailbox(bookmark)) = before { Some(*bookmark) } else { None };
                let (bookmark, letters) = self.mail.mailbox(&plan.org, mailbox)?.read(bookmark, senders).await?;
                (Sight::Mailbox(bookmark), letters.iter().map(|letter| payload("The message", letter)).collect())
            }
            Trigger::Webhook { .. } | Trigger::Subject { .. } => anyhow::bail!("its trigger is not one to look at"),
        };
        let news = news.into_iter().chain(before.and_then(|before| difference(before, &sight))).collect();
        Ok(Look { sight, news, labels })
    }

    /// As text, so that a change of markup or of a script alone is none.
    async fn read_page(&self, plan: &Plan, url: &str) -> anyhow::Result<String> {
        let (guard, setting) = (self.guards.of(&plan.org).await?, plan.setting());
        let objection = |host: &str| guard.host(&setting, Some(host)).map(|finding| finding.reason);
        let response = self.web(&plan.org).get_unless(outbound::parse_url(url)?, objection).await?;
        ensure!(response.status.is_success(), "the server answered {}", response.status);
        let page = self.reader.text_of(Content::of(response)).await?;
        ensure!(page.len() <= MAX_PAGE_BYTES, "the page has more than 1 MiB of text");
        Ok(page)
    }
}

fn difference(before: &Sight, after: &Sight) -> Option<Enclosure> {
    match (before, after) {
        _ if before == after => None,
        (Sight::Page(before), Sight::Page(after)) => {
            let diff = TextDiff::configure().timeout(Duration::from_millis(100)).diff_lines(before, after);
            Some(payload("How the page has changed", &diff.unified_diff().to_string()))
        }
        (Sight::Folder(before), Sight::Folder(after)) => {
            let touched = after.iter().filter(|(path, stamp)| before.get(*path) != Some(stamp));
            let touched = touched.map(|(path, _)| (if before.contains_key(path) { "changed" } else { "added" }, path));
            let removed = before.keys().filter(|path| !after.contains_key(*path)).map(|path| ("removed", path));
            let lines: Vec<_> = touched.chain(removed).map(|(what, path)| format!("{what}: {path}")).collect();
            Some(payload("How the folder has changed", &lines.join("\n")))
        }
        _ => None,
    }
}
