//! Performing the core's actions, each as requests to other services.

use std::{collections::BTreeMap, sync::Arc};

use bus::trace::Scope;
use futures::{FutureExt, future::BoxFuture};
use kit::fail_point::fail_point;
use schemas::{
    Code, Context, Digest, Endpoint, Problem,
    call::{ToolCall, ToolOutput},
    event::{OfferedTool, Submission},
    llm::{Complete, Purpose, ToolDefinition},
    message::Message,
    models::{GetTraits, Traits},
    perimeter::Labels,
    permissions::{Decide, Verdict},
    receipts::RecordNote,
    skills::VIEW_TOOL,
    tools::{Execute, Execution, GetInstructions, InstructionFile, Instructions},
};

use crate::{
    Sessions, direct, files, persist, skills, subagents, tool_search,
    turn::{
        Action, Conversation, Fit, Outcome, Session, compaction, prompt,
        recollection::{self, Recall},
        weight,
    },
};

/// The work of one action. It borrows nothing, so the session can move on while it runs.
pub(crate) fn begin(
    sessions: &Arc<Sessions>,
    session: &Session,
    action: &Action,
) -> Option<BoxFuture<'static, Outcome>> {
    let task = session.current()?.clone();
    let scope = Scope::of_task(&task.requester, &task.task_id);
    let context = Context { traceparent: scope.parent.map(|parent| parent.to_string()), ..task.requester.clone() };
    let (model, labels, leave) =
        (session.model().cloned(), session.exposure().labels.clone(), session.model_leave().into());
    let direct = task.briefing.as_ref().and_then(|briefing| briefing.call.clone());
    let job = Job { sessions: sessions.clone(), task, context, model, labels, leave };
    let work = match action {
        Action::Think { .. } if let Some(call) = direct => {
            std::future::ready(Ok(Outcome::Replied(direct::reply(&call, session.history())))).boxed()
        }
        Action::Call { call_id, .. } if session.open_call(call_id)?.tool == tool_search::TOOL => {
            job.search(session.offered_tools(), session.open_call(call_id)?.clone()).boxed()
        }
        Action::Prepare { .. } => job.prepare().boxed(),
        Action::Think { .. } => job.think(session.conversation()?, session.offered_tools(), session.recall()).boxed(),
        Action::Summarise { replaces, .. } => job.summarise(session.conversation()?, *replaces).boxed(),
        Action::Call { call_id, .. } => {
            job.call(ToolCall::clone(session.open_call(call_id)?), session.seeks_leave(call_id)).boxed()
        }
        Action::Dispatch { call_id } => {
            subagents::dispatch(job.sessions, job.context, call_id.clone(), session.children_of(call_id)?).boxed()
        }
    };
    Some(scope.around(work).map(|done| done.unwrap_or_else(Outcome::Failed)).boxed())
}

struct Job {
    sessions: Arc<Sessions>,
    task: Arc<Submission>,
    /// The requester's, beneath the task's span.
    context: Context,
    model: Option<String>,
    labels: Labels,
    leave: Vec<String>,
}

impl Job {
    async fn ask<E: Endpoint>(&self, request: &E) -> Result<E::Reply, Problem> {
        self.sessions.ask(&self.context, request).await
    }

    async fn prepare(self) -> Result<Outcome, Problem> {
        Ok(Outcome::Prepared(self.sessions.toolbox(&self.task).await?.offer.clone()))
    }

    async fn think(
        self,
        mut conversation: Conversation,
        offered: Arc<[OfferedTool]>,
        recall: Recall,
    ) -> Result<Outcome, Problem> {
        let (standing, aside) = match recall {
            Recall::Due => match self.sessions.recollect(&self.context, &self.task, self.labels.clone()).await {
                Some(recollection) => return Ok(Outcome::Recalled(recollection)),
                None => Default::default(),
            },
            Recall::Given(given) => {
                recollection::sections(self.sessions.read_memories(&self.context, &given).await.as_deref())
            }
            Recall::Nothing => Default::default(),
        };
        aside.into_iter().for_each(|aside| conversation.add_aside(aside));
        let instructions = self.instructions().await?;
        self.receipt_cuts(&instructions).await?;
        let mut tools = self.definitions(&offered).await?;
        if tool_search::applies(&offered) {
            tools = tool_search::narrow(&tools, conversation.history());
        }
        let (mut system, traits) = (prompt::system(&instructions), self.traits().await?);
        let tools = skills::within_window(tools, &self.task, &traits);
        if tools.iter().any(|tool| tool.name == VIEW_TOOL) {
            system += &self.sessions.skill_index(&self.task, traits.context_tokens).await;
        }
        system += &standing;
        let (messages, weight) = match conversation.fit(&traits, || weight::of_text(&system) + weight::of_tools(&tools))
        {
            Fit::Send { messages, weight } => (messages, weight),
            Fit::Compact { replaces, forks } => return Ok(Outcome::Crowded { replaces, forks }),
            Fit::TooLong(problem) => return Err(problem),
        };
        let mut request = self.completion(Purpose::Turn, system, messages, tools);
        request.output_schema.clone_from(&self.task.output_schema);
        let has_files = files::fill(&self.sessions, &self.context, *traits, &mut request.messages).await?;
        match (self.ask(&request).await, weight) {
            (Err(refusal), _) if has_files && refusal.code == Code::ModelRejected => {
                files::withhold(&mut request.messages);
                self.ask(&request).await.map(Outcome::Replied)
            }
            (reply, Some(weight)) => Ok(Outcome::Weighed { reply: reply?, weight }),
            (reply, None) => reply.map(Outcome::Replied),
        }
    }

    async fn definitions(&self, offered: &[OfferedTool]) -> Result<Arc<[ToolDefinition]>, Problem> {
        Ok(self.sessions.toolbox(&self.task).await?.definitions_of(offered))
    }

    async fn search(self, offered: Arc<[OfferedTool]>, call: Arc<ToolCall>) -> Result<Outcome, Problem> {
        Ok(Outcome::Finished(tool_search::search(&self.definitions(&offered).await?, &call.arguments)))
    }

    /// The files of the task's root, with its agent's persona and its workspace's instructions.
    async fn instructions(&self) -> Result<Arc<Instructions>, Problem> {
        let (requester, charter) = (&self.task.requester, &self.task.charter);
        let mut files = self.sessions.instructions.get(&requester.place(), || self.ask(&GetInstructions {})).await?;
        let whole = |name: &str, text: &str| {
            Some(InstructionFile { name: name.into(), text: text.into(), cut_from_bytes: None })
        };
        if let Some(charter) = charter {
            Arc::make_mut(&mut files).persona = whole(&self.task.agent, &charter.definition.persona);
        }
        if requester.workspace.is_some() {
            let clearance = persist(|| self.sessions.clearances.of(requester)).await?;
            Arc::make_mut(&mut files).workspace = whole("This workspace", &clearance.instructions);
        }
        Ok(files)
    }

    async fn traits(&self) -> Result<Arc<Traits>, Problem> {
        let request = GetTraits { model: self.model.clone() };
        self.sessions.traits.get(&request, || self.ask(&request)).await
    }

    /// Instructions that the model never saw may explain what it did, so the cut goes on the session's chain.
    async fn receipt_cuts(&self, instructions: &Instructions) -> Result<(), Problem> {
        for file in instructions.persona.iter().chain(&instructions.project) {
            let Some(size) = file.cut_from_bytes else { continue };
            let facts = BTreeMap::from([
                ("file".to_owned(), file.name.clone()),
                ("bytes".to_owned(), size.to_string()),
                ("bytes_kept".to_owned(), file.text.len().to_string()),
                ("task_id".to_owned(), self.task.task_id.to_string()),
            ]);
            let (key, session_id) = (Digest::of_json(&facts).to_string(), Some(self.task.session_id.clone()));
            self.ask(&RecordNote { key, session_id, topic: "instructions_cut".into(), facts }).await?;
        }
        Ok(())
    }

    /// Only the provider knows its window for sure, so the excerpt is halved until it is taken.
    async fn summarise(self, conversation: Conversation, replaces: usize) -> Result<Outcome, Problem> {
        let (older, mut room) = (conversation.older(replaces), conversation.room(&*self.traits().await?));
        let mut reply = Err(Problem::new(Code::ContextOverflow, "the model's window is too small for a summary"));
        while reply.as_ref().is_err_and(|problem| problem.code == Code::ContextOverflow)
            && let Some(excerpt) = compaction::excerpt_within(&older, room.excerpt)
        {
            room.excerpt = weight::of_text(&excerpt) / 2;
            let messages = vec![Message::user(excerpt)];
            reply = self.ask(&self.completion(Purpose::Compaction, room.instruction(), messages, Arc::default())).await;
        }
        Ok(Outcome::Summarised { reply, room })
    }

    fn completion(
        &self,
        purpose: Purpose,
        system: String,
        messages: Vec<Message>,
        tools: Arc<[ToolDefinition]>,
    ) -> Complete {
        let (session_id, task_id) = (self.task.session_id.clone(), self.task.task_id.clone());
        let (model, agent) = (self.model.clone(), Some(self.task.agent.clone()));
        let lineage = self.task.parent.iter().flat_map(|parent| parent.lineage.clone()).collect();
        let delegators = self.task.parent.iter().flat_map(|parent| parent.agents.clone()).collect();
        let (labels, leave, output_schema) = (self.labels.clone(), self.leave.clone(), None);
        Complete {
            session_id,
            task_id,
            purpose,
            system,
            messages,
            tools,
            model,
            agent,
            lineage,
            output_schema,
            delegators,
            labels,
            leave,
        }
    }

    async fn call(self, mut call: ToolCall, seeks_leave: bool) -> Result<Outcome, Problem> {
        loop {
            let decide = Decide { call };
            match self.ask(&decide).await? {
                Verdict::Allow if seeks_leave => return Ok(Outcome::Finished(ToolOutput::report("Allowed."))),
                Verdict::Allow => {}
                Verdict::Deny { reason } => return Ok(Outcome::Finished(ToolOutput::error(reason))),
                Verdict::Edited(edit) => return Ok(Outcome::Edited(edit)),
                Verdict::Held { approval_id, expires_at } => return Ok(Outcome::Held { approval_id, expires_at }),
            }
            fail_point("session.after_allow");
            let execute = Execute { call: decide.call };
            match self.ask(&execute).await? {
                Execution::Finished { output } => return Ok(Outcome::Finished(output)),
                Execution::InDoubt => return Ok(Outcome::InDoubt),
                Execution::Parked { question_id, expires_at } => {
                    return Ok(Outcome::Parked { question_id, expires_at });
                }
                Execution::Undecided => call = execute.call,
            }
        }
    }
}
