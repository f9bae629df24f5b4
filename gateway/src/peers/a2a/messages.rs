//! A message starts a task, or answers the question that one has asked.

use std::time::Duration;

use schemas::{
    Digest, Problem, TaskId,
    a2a::Part,
    questions::AnswerQuestion,
    session::{GetTask, SubmitTask},
    task::{NewTask, Surface, Task},
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Fault, INVALID_PARAMS, NO_PUSH, NO_SUCH_CONTENT, UNSUPPORTED};
use crate::{Caller, Waiter, peers::progress::Wanted};

const LONGEST_WAIT: Duration = Duration::from_hours(1);

#[derive(Deserialize)]
pub(super) struct Sending {
    message: Message,
    #[serde(default)]
    tenant: String,
    #[serde(default)]
    configuration: Value,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Message {
    message_id: String,
    #[serde(default)]
    context_id: String,
    #[serde(default)]
    task_id: String,
    role: String,
    parts: Vec<Part>,
}

impl Caller {
    pub(super) async fn send(&self, sending: Sending) -> Result<Value, Fault> {
        let task = self.take_message(&sending).await?;
        let wait = if sending.configuration["returnImmediately"] == true { Duration::ZERO } else { LONGEST_WAIT };
        let waiter = Waiter::new(self, &task.id);
        let task = self.ask(&GetTask { id: task.id.clone() }).await.unwrap_or(task);
        self.view(&waiter.until_settled(task, wait).await, true).await
    }

    pub(super) async fn take_message(
        &self,
        Sending { message, tenant, configuration }: &Sending,
    ) -> Result<Task, Fault> {
        if message.message_id.is_empty() || message.parts.is_empty() || message.role != "ROLE_USER" {
            return Err(Fault(
                INVALID_PARAMS,
                "a message needs a `messageId`, `parts` and the role `ROLE_USER`".into(),
            ));
        }
        if configuration["taskPushNotificationConfig"].is_object() {
            return Err(Fault(NO_PUSH, "stream the task, or poll it".into()));
        }
        if message.parts.iter().any(|part| part.raw.is_none() && part.words().is_none()) {
            return Err(Fault(NO_SUCH_CONTENT, "each part needs `text`, `raw`, `url` or `data`".into()));
        }
        let words = message.parts.iter().filter_map(Part::words).collect::<Vec<_>>().join("\n\n");
        // A message that is sent again makes no second task, and is no second answer.
        let key = Digest::of_json(&(message, tenant)).to_string();
        if !message.task_id.is_empty() {
            return self.answer(message, words, key).await;
        }
        let (id, mut attachments) =
            (TaskId::derive(&[self.context.org.as_str(), self.context.actor.as_str(), "a2a", &key]), Vec::new());
        for part in &message.parts {
            if let Some(encoded) = &part.raw {
                attachments.push(
                    self.upload(id.as_str(), part.filename.clone().unwrap_or_else(|| "file".into()), encoded).await?,
                );
            }
        }
        let given = |text: &String| Some(text.clone()).filter(|text| !text.is_empty());
        let session_id = given(&message.context_id).map(TryInto::try_into).transpose().map_err(Problem::from)?;
        let prompt = if words.is_empty() && !attachments.is_empty() { "See the attached.".into() } else { words };
        let task = NewTask { prompt, session_id, agent: given(tenant), attachments, ..NewTask::default() };
        Ok(self.submit(&SubmitTask { id, keyed: true, task, surface: Surface::A2a }).await?)
    }

    async fn answer(&self, message: &Message, answer: String, ticket: String) -> Result<Task, Fault> {
        let task = self.task_named(&message.task_id).await?;
        if !message.context_id.is_empty() && message.context_id != task.session_id.as_str() {
            return Err(Fault(INVALID_PARAMS, "that task has another `contextId`".into()));
        }
        let Wanted::Answer(question) = self.wanted_by(&task).await else {
            return Err(Fault(
                UNSUPPORTED,
                "the task has asked nothing: leave `taskId` out to go on in its context".into(),
            ));
        };
        let request = AnswerQuestion { id: question.id.clone(), answer, ticket };
        request.validate()?;
        self.ask(&request).await?;
        Waiter::new(self, &task.id).until_taken_up(&question.call_id).await;
        self.task_named(&message.task_id).await
    }
}
