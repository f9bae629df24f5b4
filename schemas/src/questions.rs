//! Questions: what a running call asks of a person, and how it goes on afterwards. The effect ledger keeps them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    ActorId, CallId, Code, PageRequest, Problem, QuestionId, SessionId, TaskId, Timestamp, delegation::TaskRef,
};

pub const MAX_QUESTION_BYTES: usize = 16 << 10;
pub const MAX_CHOICES: usize = 50;
pub const MAX_CHOICE_BYTES: usize = 1 << 10;
/// Half of a tool's result, so that an answer is never cut.
pub const MAX_ANSWER_BYTES: usize = 32 << 10;

/// What a tool wants to know.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Inquiry {
    pub text: String,
    pub choices: Vec<String>,
    pub expire_seconds: u64,
    /// Whatever the tool needs in order to go on. It comes back with the answer, and no one else reads it.
    pub memo: Option<String>,
}

impl Inquiry {
    /// The reason is for the model.
    pub fn validate(&self) -> Result<(), Problem> {
        let is_unfit = |choice: &String| choice.trim().is_empty() || choice.len() > MAX_CHOICE_BYTES;
        let fault = if self.text.trim().is_empty() {
            "the question is empty".into()
        } else if self.text.len() > MAX_QUESTION_BYTES {
            format!("the question is {} bytes long; the limit is {MAX_QUESTION_BYTES}", self.text.len())
        } else if self.choices.len() > MAX_CHOICES {
            format!("there are {} choices; the limit is {MAX_CHOICES}", self.choices.len())
        } else if let Some(at) = self.choices.iter().position(is_unfit) {
            format!("choice {} is empty or longer than {MAX_CHOICE_BYTES} bytes", at + 1)
        } else {
            return Ok(());
        };
        Err(Problem::invalid(fault))
    }
}

/// Ends an attempt with a question in place of an outcome, and gives up its lease. A repeat asks nothing more.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct ParkCall {
    pub session_id: SessionId,
    pub call_id: CallId,
    pub attempt: u32,
    pub inquiry: Inquiry,
}

/// What became of a call's latest question.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Resumption {
    /// Nothing, if the question expired.
    pub answer: Option<String>,
    pub memo: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display, strum::EnumString)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum QuestionStatus {
    Pending,
    Answered,
    Expired,
    /// Its task ended first, or its call was denied.
    Withdrawn,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Question {
    pub id: QuestionId,
    pub session_id: SessionId,
    pub task_id: TaskId,
    pub call_id: CallId,
    pub tool: String,
    /// Written by a model or a tool, so show it as plain text.
    pub text: String,
    /// Suggested answers. Any other is taken too.
    pub choices: Vec<String>,
    pub requester: ActorId,
    pub status: QuestionStatus,
    pub answer: Option<String>,
    pub answered_by: Option<ActorId>,
    pub created_at: Timestamp,
    pub expires_at: Timestamp,
    /// Set on a subagent's: the task that a person sent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub root: Option<TaskRef>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct GetQuestion {
    pub id: QuestionId,
}

/// Newest first.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct ListQuestions {
    pub status: Option<QuestionStatus>,
    /// Also takes those of the subagents beneath the session.
    pub session_id: Option<SessionId>,
    pub page: PageRequest,
}

/// Fails with `already_decided` unless the question is pending.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct AnswerQuestion {
    pub id: QuestionId,
    pub answer: String,
    /// The same on each retry of one request, which is therefore no second answer.
    pub ticket: String,
}

impl AnswerQuestion {
    pub fn validate(&self) -> Result<(), Problem> {
        let size = self.answer.len();
        if size > MAX_ANSWER_BYTES {
            let detail = format!("`answer` is {size} bytes; the limit is {} KiB", MAX_ANSWER_BYTES >> 10);
            return Err(Problem::new(Code::TooLarge, detail));
        }
        if self.answer.trim().is_empty() { Err(Problem::invalid("`answer` is empty")) } else { Ok(()) }
    }
}
