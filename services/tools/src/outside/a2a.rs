//! A remote agent as a tool, over A2A's JSON-RPC binding.

mod card;

use std::{pin::pin, time::Duration};

use anyhow::{Context as _, anyhow, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use kit::config::{A2aAgent, Config, read_secret, variable};
use outbound::{AllowList, Client, Limits, Method, Request, Url, header};
use schemas::{
    OrgId,
    a2a::{self, Part, TaskState},
    call::ToolOutput,
    mcp::NamedBytes,
    outside::A2A,
    perimeter::Outlet,
    questions::{Inquiry, MAX_QUESTION_BYTES},
    text,
    tools::ToolSpec,
};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::{Value, json};

use self::card::{Interface, Trust};
use super::{Outside, unless_stopped};
use crate::{
    membrane::AdmittedCall,
    tool::{Doubt, Park},
};

const MAX_REPLY_BYTES: usize = 32 << 20;
const MAX_POLL: Duration = Duration::from_secs(2);
/// How many reads of a task may fail in a row, as while its agent restarts.
const MAX_FAILED_READS: u32 = 15;
const TIME_TO_CANCEL: Duration = Duration::from_millis(1500);

pub(super) struct RemoteAgent {
    pub(super) org: OrgId,
    pub(super) spec: ToolSpec,
    pub(super) time_limit: Duration,
    card: Url,
    trust: Trust,
    token: Option<SecretString>,
    client: Client,
}

pub fn check_remote_agents(config: &Config) -> anyhow::Result<()> {
    remote_agents(config).map(drop)
}

pub fn remote_agent_variables(config: &Config) -> impl Iterator<Item = String> {
    config.a2a_agents.iter().filter_map(|agent| agent.token_env.clone())
}

pub(super) fn remote_agents(config: &Config) -> anyhow::Result<Vec<RemoteAgent>> {
    let mut agents: Vec<RemoteAgent> = Vec::new();
    for settings in &config.a2a_agents {
        let agent = RemoteAgent::new(settings).with_context(|| format!("`[[a2a_agents]]` {}", settings.name))?;
        let is_twin = |other: &RemoteAgent| other.org == agent.org && other.spec.name == agent.spec.name;
        ensure!(!agents.iter().any(is_twin), "two of `[[a2a_agents]]` are called {}", settings.name);
        agents.push(agent);
    }
    Ok(agents)
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RemoteTask {
    id: String,
    context_id: Option<String>,
    status: Status,
    #[serde(default)]
    artifacts: Vec<Said>,
}

#[derive(Deserialize)]
struct Status {
    state: TaskState,
    #[serde(default)]
    message: Option<Said>,
}

#[derive(Deserialize)]
struct Said {
    #[serde(default)]
    parts: Vec<Part>,
}

impl RemoteAgent {
    fn new(settings: &A2aAgent) -> anyhow::Result<Self> {
        let mut card = outbound::parse_url(&settings.url).context("`url`")?;
        if !card.path().ends_with(".json") {
            card.set_path(&format!("{}{}", card.path().trim_end_matches('/'), a2a::CARD_PATH));
        }
        let properties = json!({
            "message": {"type": "string", "description": "All that it needs to know: it sees nothing else"},
            "context": {"type": "string", "description": "From an earlier answer, to go on with that conversation"},
        });
        let schema =
            json!({"type": "object", "properties": properties, "required": ["message"], "additionalProperties": false});
        let (sends, time) = (
            Outlet::Host { host: card.host_str().unwrap_or_default().into() },
            Duration::from_secs(settings.timeout_seconds.get()),
        );
        Ok(Self {
            org: settings.org.clone(),
            spec: ToolSpec::outside(format!("{A2A}{}", settings.name), settings.description.clone(), schema, sends),
            time_limit: time,
            trust: Trust::of(settings)?,
            token: read_secret("token", settings.token_env.as_deref(), settings.token_file.as_deref(), &variable)?,
            client: Client::new(
                AllowList::origin_of(&card),
                Limits { bytes: MAX_REPLY_BYTES, time: time + TIME_TO_CANCEL },
            ),
            card,
        })
    }

    /// Fails with [`Doubt`] unless the agent has answered, or surely never had the request.
    async fn request(&self, to: &Interface, method: &str, mut params: Value) -> anyhow::Result<Value> {
        if let Some(tenant) = &to.tenant {
            params["tenant"] = tenant.as_str().into();
        }
        let mut request = Request::new(Method::POST, to.url.clone());
        *request.body_mut() =
            Some(json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).to_string().into());
        let headers = request.headers_mut();
        headers.insert(header::CONTENT_TYPE, "application/json".parse()?);
        headers.insert(a2a::VERSION_HEADER, a2a::VERSION.parse()?);
        if let Some(token) = &self.token {
            headers.insert(header::AUTHORIZATION, format!("Bearer {}", token.expose_secret()).parse()?);
        }
        let response = self.client.send(request).await.map_err(|error| match error {
            outbound::Error::Unreachable { .. } | outbound::Error::Refused { .. } => anyhow!(error),
            _ => Doubt(error.to_string()).into(),
        })?;
        let said = String::from_utf8_lossy(&response.body).into_owned();
        let said = self.token.iter().fold(said, |said, token| said.replace(token.expose_secret(), "[secret]"));
        let mut reply: Value = serde_json::from_str(&said).unwrap_or_default();
        match reply["error"]["message"].as_str() {
            Some(cause) => bail!("the agent refused: {}", text::preview(&text::one_line(cause), 300)),
            None if reply["result"].is_object() => Ok(reply["result"].take()),
            None if response.status.is_client_error() => bail!("the agent refused with {}", response.status),
            None => bail!(Doubt(format!("the agent answered {}, and not in A2A", response.status))),
        }
    }

    /// Only the reply names the agent's task, so a call that is stopped waits a moment for it, to cancel that too.
    async fn send(&self, to: &Interface, call: &AdmittedCall, params: Value) -> anyhow::Result<Value> {
        let mut sending = pin!(self.request(to, "SendMessage", params));
        let doubt = match unless_stopped(call, async { Ok(sending.as_mut().await) }).await {
            Ok(sent) => return sent,
            Err(doubt) => doubt,
        };
        let withdrawal = async {
            if let Some(task) = sending.await.unwrap_or_default().pointer("/task/id") {
                self.cancel(to, task).await;
            }
        };
        let _ = tokio::time::timeout(TIME_TO_CANCEL, withdrawal).await;
        Err(doubt)
    }

    /// The task once it has ended or wants input.
    async fn outcome(&self, to: &Interface, mut task: RemoteTask) -> anyhow::Result<RemoteTask> {
        let (mut pause, mut failures) = (Duration::from_millis(50), 0);
        while matches!(task.status.state, TaskState::Submitted | TaskState::Working | TaskState::AuthRequired) {
            tokio::time::sleep(pause).await;
            pause = MAX_POLL.min(pause * 2);
            let read = self.request(to, "GetTask", json!({"id": task.id, "historyLength": 0})).await;
            match read.and_then(|read| Ok(RemoteTask::deserialize(read)?)) {
                Ok(read) => (task, failures) = (read, 0),
                Err(_) if failures < MAX_FAILED_READS => failures += 1,
                Err(error) => bail!(Doubt(format!("the agent took the task, which cannot be read now ({error})"))),
            }
        }
        Ok(task)
    }

    async fn cancel(&self, to: &Interface, task: &Value) {
        let _ = tokio::time::timeout(TIME_TO_CANCEL, self.request(to, "CancelTask", json!({"id": task}))).await;
    }
}

impl Outside {
    pub(super) async fn ask_agent(
        &self,
        agent: &RemoteAgent,
        call: &AdmittedCall,
        arguments: Value,
    ) -> anyhow::Result<ToolOutput> {
        let to =
            call.stop().run_until_cancelled(agent.interface()).await.context("the agent's card did not come")??;
        let id = format!("{}-{}", call.id(), call.attempt());
        let mut message = json!({"messageId": id, "role": "ROLE_USER", "parts": [{"text": arguments["message"]}]});
        if let Some(resumption) = call.resumption() {
            message["taskId"] = resumption.memo.clone().into();
            let Some(answer) = &resumption.answer else {
                agent.cancel(&to, &message["taskId"]).await;
                bail!("no one answered the agent's question in time, so its task was cancelled");
            };
            message["parts"] = json!([Part::text(answer)]);
        } else if let Some(context) = arguments.get("context") {
            message["contextId"] = context.clone();
        }
        let params = json!({"message": message, "configuration": {"returnImmediately": true, "historyLength": 0}});
        let sent = agent.send(&to, call, params).await?;
        let unreadable = |error| Doubt(format!("the agent's reply cannot be read ({error})"));
        if let Some(message) = sent.get("message") {
            let said = Said::deserialize(message).map_err(unreadable)?;
            return Ok(self.report(call, said.parts, message["contextId"].as_str(), false).await);
        }
        let task = RemoteTask::deserialize(&sent["task"]).map_err(unreadable)?;
        let Some(outcome) = call.stop().run_until_cancelled(agent.outcome(&to, task)).await else {
            agent.cancel(&to, &sent["task"]["id"]).await;
            bail!("the agent was asked to stop, and may have done part of the work");
        };
        let RemoteTask { id, context_id, status: Status { state, message }, artifacts } = outcome?;
        let parts: Vec<_> = artifacts.into_iter().chain(message).flat_map(|said| said.parts).collect();
        if state == TaskState::InputRequired {
            let asked = parts.iter().filter_map(Part::words).next_back().unwrap_or_else(|| "What should it do?".into());
            let text = text::preview(&format!("{} asks: {asked}", agent.spec.name), MAX_QUESTION_BYTES - 4);
            bail!(Park(Inquiry { text, choices: Vec::new(), expire_seconds: self.question_seconds, memo: Some(id) }));
        }
        Ok(self.report(call, parts, context_id.as_deref(), state != TaskState::Completed).await)
    }

    async fn report(&self, call: &AdmittedCall, parts: Vec<Part>, context: Option<&str>, is_error: bool) -> ToolOutput {
        let mut lines: Vec<_> = parts.iter().filter_map(Part::words).collect();
        lines.dedup();
        lines.extend(is_error.then(|| "[The agent did not complete the task]".to_owned()));
        lines.extend(context.map(|context| format!("[context: {context}]")));
        let file = |part: Part| {
            let content = BASE64_STANDARD.decode(part.raw?).ok()?.into();
            Some(NamedBytes { name: part.filename.unwrap_or_else(|| "file".into()), content })
        };
        self.output(call, lines.join("\n"), is_error, parts.into_iter().filter_map(file).collect()).await
    }
}
