//! What a user does while the faults strike, and what must be true afterwards.

use chancery_tests::{Builder, Installation, Process, add_a_line, call, echo, eventually, status};
use reqwest::{Method, RequestBuilder};
use schemas::{
    ApprovalId, Page,
    permissions::{Approval, ApprovalStatus},
    questions::Question,
    receipts::{Effect, EffectStatus},
    task::{Task, TaskStatus},
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::tree;

use crate::forks::moving;

const PROMPT: &str = "Add a line";
const ANSWER: &str = "Go on.";

/// Each is one task that adds a line to the tally.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Story {
    /// As `Allowed`, with the fault in the installation's first start.
    FirstStart,
    Allowed,
    /// The edit takes so long that its lease is renewed.
    Slow,
    /// As `Allowed`, with a reservation for each model call.
    Budgeted,
    /// A person gives leave for the session.
    Approved,
    /// The model asks first, and adds the line once it has read the answer.
    Answered,
    /// The task is cancelled while it waits for leave, so it adds no line.
    Cancelled,
    /// The conversation is summarised after the edit, and the model answers from the summary.
    Compacted,
    /// The task outgrows its session, and adds the line in a fork.
    Moved,
    /// The provider asks for a pause that parks the task.
    Deferred,
    /// Two subagents run, and one adds the line once it has leave.
    Delegated,
    /// The parent is cancelled while that one waits, so it adds no line.
    Recalled,
    /// `tools` crashes before the edit, and a person asks for another attempt.
    Retried,
    /// `tools` crashes after the edit, and a person says that it happened.
    Confirmed,
}

impl Story {
    pub(super) fn builder(self) -> Builder {
        let builder = Installation::builder().tally();
        match self {
            Self::Approved | Self::Cancelled => builder,
            Self::Delegated | Self::Recalled => builder.script(tree::script),
            Self::Answered => builder.allow("fs_edit").script(|request| match request.tool_results().as_slice() {
                [] => call("ask_user", json!({"question": "Shall I?"})),
                [answer] if answer == ANSWER => {
                    call("fs_edit", json!({"path": "tally.txt", "old": "END", "new": "ran\nEND"}))
                }
                _ => add_a_line(request),
            }),
            Self::Compacted => builder.allow("fs_edit").script(crate::conversations::compacting_script),
            Self::Moved => moving::builder().tally().allow("fs_edit").script(|request| {
                let adds = !moving::is_summary(request) && request.prompt().ends_with(PROMPT);
                if adds { add_a_line(request) } else { moving::script(request) }
            }),
            Self::Deferred => builder.allow("fs_edit").script(|request| match request.index {
                0 => status(429, "{}").header("retry-after", "21"),
                _ => add_a_line(request),
            }),
            Self::Budgeted => builder.allow("fs_edit").toml(crate::budgets::AMPLE),
            _ => builder.allow("fs_edit"),
        }
    }

    fn is_approved(self) -> bool {
        matches!(self, Self::Approved | Self::Delegated)
    }

    fn is_cancelled(self) -> bool {
        matches!(self, Self::Cancelled | Self::Recalled)
    }

    pub(super) fn own_crash(self) -> Option<&'static str> {
        match self {
            Self::Retried => Some("tools.after_admit"),
            Self::Confirmed => Some("tools.after_run"),
            _ => None,
        }
    }
}

/// Repeats a request until it is answered and never after, so that whatever was accepted and then lost stays lost.
pub(super) struct User {
    story: Story,
    /// While it lives, a doubt must end by itself, with its late outcome.
    tools: Process,
    /// The task before the story's own, in the session that it continues.
    earlier: Option<Task>,
    task: Option<Task>,
    approved: Option<ApprovalId>,
    cancelled: bool,
}

impl User {
    pub(super) async fn new(story: Story, chancery: &Installation) -> Self {
        if let Some(point) = story.own_crash() {
            chancery.arm(point);
        }
        let earlier = match story {
            Story::Moved => Some(chancery.ask(&moving::long("Keep this")).await),
            _ => None,
        };
        Self { story, earlier, tools: chancery.process("tools").await, task: None, approved: None, cancelled: false }
    }

    /// Returns the ended task. It can be dropped at any moment and called again.
    pub(super) async fn play(&mut self, chancery: &Installation) -> Task {
        eventually("the task to end", async || self.step(chancery).await).await
    }

    async fn step(&mut self, chancery: &Installation) -> Option<Task> {
        let request = match &self.task {
            Some(task) => chancery.request(Method::GET, &format!("/v1/tasks/{}?wait=1", task.id)),
            None => post(chancery, "/v1/tasks", self.wish()).header("idempotency-key", "only"),
        };
        let task: Task = self.task.insert(send(request).await?).clone();
        match task.status {
            TaskStatus::AwaitingApproval if self.story.is_cancelled() && !self.cancelled => {
                send::<Task>(post(chancery, &format!("/v1/tasks/{}/cancel", task.id), json!({}))).await?;
                self.cancelled = true;
            }
            TaskStatus::AwaitingApproval if self.story.is_approved() => self.approve(chancery).await?,
            TaskStatus::AwaitingApproval if self.story == Story::Answered => answer(chancery).await?,
            TaskStatus::NeedsReview if !self.tools.is_alive() => review(chancery).await?,
            _ => {}
        }
        task.status.has_ended().then_some(task)
    }

    fn wish(&self) -> Value {
        match &self.earlier {
            Some(earlier) => json!({"prompt": moving::long(PROMPT), "session_id": earlier.session_id}),
            None => json!({"prompt": PROMPT}),
        }
    }

    async fn approve(&mut self, chancery: &Installation) -> Option<()> {
        let approval: Approval = first(chancery, "/v1/approvals?status=pending").await?;
        assert_ne!(self.approved.as_ref(), Some(&approval.id), "a decision was lost");
        let path = format!("/v1/approvals/{}", approval.id);
        self.approved = Some(send::<Approval>(post(chancery, &path, json!({"decision": "session"}))).await?.id);
        Some(())
    }

    /// Checks all that the story must leave behind, and returns how many doubts a person had to resolve.
    pub(super) async fn audit(&self, chancery: &Installation, task: &Task) -> usize {
        let (status, effects) =
            if self.story.is_cancelled() { (TaskStatus::Cancelled, 0) } else { (TaskStatus::Completed, 1) };
        assert_eq!(task.status, status, "{task:?}");
        assert_eq!(&chancery.stored_result(task).await, task);
        chancery.queues_are_empty().await;
        assert_eq!(chancery.tally(), effects);
        let tasks = eventually("the list of tasks", async || list::<Task>(chancery, "/v1/tasks").await).await;
        let delegations = usize::from(matches!(self.story, Story::Delegated | Story::Recalled));
        let (root, task) = if delegations > 0 {
            (task, tree::audit(chancery, task, &tasks).await)
        } else {
            assert_eq!(tasks, Vec::from_iter([task].into_iter().chain(&self.earlier).cloned()));
            assert!(self.earlier.as_ref().is_none_or(|earlier| earlier.session_id != task.session_id));
            (task, task)
        };

        let approvals = eventually("the approvals", async || list::<Approval>(chancery, "/v1/approvals").await).await;
        let expected = match self.story {
            Story::Approved | Story::Delegated => Some(ApprovalStatus::Approved),
            Story::Cancelled | Story::Recalled => Some(ApprovalStatus::Withdrawn),
            _ => None,
        };
        assert_eq!(Vec::from_iter(approvals.iter().map(|approval| approval.status)), Vec::from_iter(expected));

        let grants = usize::from(self.story.is_approved());
        let has_grants = async || {
            Some(chancery.export().await).filter(|export| export.receipts.matches("grant_created").count() == grants)
        };
        let export = eventually("one receipt for each grant", has_grants).await;
        export.verify().await.ok();
        let ledger: Vec<Effect> = chancery.items("/v1/effects").await;
        let questions = usize::from(self.story == Story::Answered);
        let succeeded = ledger.iter().filter(|effect| effect.status == EffectStatus::Succeeded);
        assert_eq!(succeeded.count(), effects + questions + delegations);
        assert_eq!(["question", "answer"].map(|kind| export.about(task, kind).len()), [questions; 2]);
        let of_edits = |kind| export.about(task, kind).iter().filter(|receipt| receipt["tool"] == "fs_edit").count();
        let [admissions, outcomes, resolutions] = ["admission", "outcome", "resolution"].map(of_edits);
        assert_eq!(admissions, outcomes + resolutions, "{}", export.receipts);
        let decided = if self.story.is_cancelled() { "deny" } else { "allow" };
        assert_eq!(export.about(task, "decision").last().expect("a decision")["decision"], decided);

        if self.story == Story::Budgeted {
            crate::budgets::settled(chancery).await;
        }

        // The model checks the history that this sends it.
        chancery.model.set_script(echo);
        assert_eq!(chancery.output(&chancery.submit_in(&root.session_id, "hello").await).await, "hello");
        resolutions
    }
}

async fn answer(chancery: &Installation) -> Option<()> {
    let question: Question = first(chancery, "/v1/questions?status=pending").await?;
    send(post(chancery, &format!("/v1/questions/{}", question.id), json!({"answer": ANSWER})))
        .await
        .map(drop::<Question>)
}

/// Looks at the file, as an operator would.
async fn review(chancery: &Installation) -> Option<()> {
    let effect: Effect = first(chancery, "/v1/effects?status=unknown").await?;
    let resolution = if chancery.tally() == 0 { "retry" } else { "happened" };
    send(post(chancery, &format!("/v1/effects/{}", effect.id), json!({"resolution": resolution})))
        .await
        .map(drop::<Effect>)
}

fn post(chancery: &Installation, path: &str, body: Value) -> RequestBuilder {
    chancery.request(Method::POST, path).json(&body)
}

async fn list<T: DeserializeOwned>(chancery: &Installation, path: &str) -> Option<Vec<T>> {
    Some(send::<Page<T>>(chancery.request(Method::GET, path)).await?.items)
}

async fn first<T: DeserializeOwned>(chancery: &Installation, path: &str) -> Option<T> {
    list(chancery, path).await?.into_iter().next()
}

/// `None` if the connection broke or the gateway asked for patience. Any other refusal fails the test.
async fn send<T: DeserializeOwned>(request: RequestBuilder) -> Option<T> {
    let response = request.send().await.ok().filter(|response| response.status() != 503)?;
    let (status, text) = (response.status(), response.text().await.ok()?);
    assert!(status.is_success(), "the gateway answered {status}: {text}");
    Some(serde_json::from_str(&text).expect("the reply follows the contract"))
}
