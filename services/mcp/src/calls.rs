//! Making a call, and going on with it after a person has answered its server.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, Mutex},
    time::Duration,
};

use bus::Request;
use rmcp::{
    ServiceError,
    model::{InputRequest, InputRequiredResult},
    transport::streamable_http_client::StreamableHttpError,
};
use schemas::{
    CallId, Context, Problem,
    mcp::{CallMcpTool, McpStep, ReachMcpTool},
    outside,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use crate::{
    Mcp, content,
    desk::{Ask, OpenCall},
    forms::Form,
    link::{Connection, Fault, Link},
    locked,
    requests::{self, Reply},
    secrets::Secrets,
    store::Server,
};

/// How often a server may ask to be called again.
const MAX_ROUNDS: u32 = 50;
const ROUND_PAUSE: Duration = Duration::from_millis(250);
const MAX_PARKED: usize = 1000;
/// Past its question's expiry, by when a parked call's task has come back or has ended.
const GRACE: Duration = Duration::from_mins(1);

/// Calls of the older revision, which stay open at their server while a person thinks.
#[derive(Default)]
pub(crate) struct Parked(Mutex<HashMap<CallId, ParkedCall>>);

struct ParkedCall {
    open: Running,
    ask: Ask,
    _expiry: AbortOnDropHandle<()>,
}

/// What comes back with a person's answer.
#[derive(Serialize, Deserialize)]
enum Memo {
    Parked,
    Round(Round),
}

/// A call of the newer revision, between two requests. Any replica can go on with it.
#[derive(Default, Serialize, Deserialize)]
struct Round {
    number: u32,
    state: Option<String>,
    unanswered: Vec<(String, Form)>,
    responses: BTreeMap<String, Value>,
}

struct Route {
    server: Server,
    connection: Arc<Connection>,
    _link: Arc<Link>,
}

/// Dropping it cancels the call.
struct Running {
    route: Route,
    reply: AbortOnDropHandle<Result<Reply, ServiceError>>,
    asks: mpsc::Receiver<Ask>,
    _open: Arc<OpenCall>,
}

pub(crate) async fn reach(mcp: Arc<Mcp>, request: Request<ReachMcpTool>) -> Result<(), Problem> {
    mcp.route(&request.context, &request.body).await.map(drop)
}

pub(crate) async fn call(mcp: Arc<Mcp>, request: Request<CallMcpTool>) -> Result<McpStep, Problem> {
    let step = request.abandoned.run_until_cancelled(mcp.advance(&request.context, &request.body)).await;
    step.unwrap_or_else(|| Ok(McpStep::Doubt { cause: "the call was given up".into() }))
}

fn question(server: &Server, form: &Form, fault: Option<String>, memo: &Memo) -> McpStep {
    let (text, choices) = form.question(server.name.as_str(), fault);
    McpStep::Question { text, choices, memo: json!(memo).to_string() }
}

impl Mcp {
    async fn route(self: &Arc<Self>, context: &Context, target: &ReachMcpTool) -> Result<Route, Problem> {
        let name = outside::split(&target.tool).unwrap_or_default().0.parse()?;
        let server = self.store.server(&context.org, &name).await?;
        let link = self.link(&server, &context.actor).await?;
        match link.connection().await {
            Ok(connection) if connection.offers(&target.tool, target.version) => {
                Ok(Route { server, connection, _link: link })
            }
            Ok(_) => Err(Problem::invalid(format!(
                "{} has changed or gone; a change waits for an admin to accept it",
                target.tool
            ))),
            Err(fault) => Err(self.refusal(context, &server, fault).await),
        }
    }

    pub(crate) async fn refusal(&self, context: &Context, server: &Server, fault: Fault) -> Problem {
        let name = &server.name;
        let Fault::SignIn(challenge) = fault else {
            return Problem::invalid(format!(
                "the MCP server {name} is not connected; `chancery mcp` tells an admin why"
            ));
        };
        if let Some(challenge) = challenge
            && let Err(problem) = self.store.note_challenge(server, &context.actor, &challenge).await
        {
            tracing::warn!(%problem, "cannot store what an MCP server asks for");
        }
        Problem::forbidden(format!(
            "the MCP server {name} wants the user to sign in, or to grant more: they can run `chancery mcp login {name}`, or use the dashboard"
        ))
    }

    async fn advance(self: &Arc<Self>, context: &Context, call: &CallMcpTool) -> Result<McpStep, Problem> {
        let (answer, memo) =
            call.resumption.as_ref().map(|it| (it.answer.as_deref(), it.memo.as_deref())).unwrap_or_default();
        let (mut round, mut running, mut has_retried) = (Round::default(), None, false);
        match memo.map(serde_json::from_str).transpose().map_err(Problem::internal)? {
            None => {}
            Some(Memo::Parked) => {
                let Some(ParkedCall { open, ask, .. }) = locked(&self.parked.0).remove(&call.call_id) else {
                    return Ok(McpStep::Elsewhere);
                };
                match ask.form.fill(answer) {
                    Ok(filled) => drop(ask.reply.send(filled)),
                    Err(fault) => return Ok(self.park(&call.call_id, open, ask, Some(fault))),
                }
                running = Some(open);
            }
            Some(Memo::Round(asked)) => {
                round = asked;
                let (key, form) = round.unanswered.pop().ok_or_else(|| Problem::internal("nothing was asked"))?;
                match form.fill(answer) {
                    Ok(filled) => drop(round.responses.insert(key, json!(filled))),
                    Err(fault) => {
                        round.unanswered.push((key, form.clone()));
                        return Ok(question(
                            &self.route(context, &call.target).await?.server,
                            &form,
                            Some(fault),
                            &Memo::Round(round),
                        ));
                    }
                }
            }
        }
        loop {
            let mut open = match running.take() {
                Some(open) => open,
                None => {
                    let route = self.route(context, &call.target).await?;
                    if let Some((_, form)) = round.unanswered.last().cloned() {
                        return Ok(question(&route.server, &form, None, &Memo::Round(round)));
                    }
                    Running::start(route, call, &round)
                }
            };
            let reply = match open.wait().await {
                Ok(reply) => reply,
                Err(ask) => return Ok(self.park(&call.call_id, open, ask, None)),
            };
            match reply {
                Ok(Reply::Result(result)) => {
                    return Ok(content::step(&result, &self.secrets(context, &open.route.server).await));
                }
                Ok(Reply::More(more)) => round = round.next(more).await?,
                Err(error) if was_never_taken(&error) => {
                    open.route.connection.desk.suspect();
                    if std::mem::replace(&mut has_retried, true) {
                        return Err(Problem::invalid("the server did not take the call"));
                    }
                }
                Err(error) => return self.failure(context, &open.route, &error).await,
            }
        }
    }

    fn park(self: &Arc<Self>, id: &CallId, open: Running, ask: Ask, fault: Option<String>) -> McpStep {
        let mut parked = locked(&self.parked.0);
        if parked.len() >= MAX_PARKED {
            return McpStep::Doubt { cause: "too many calls wait for answers".into() };
        }
        let step = question(&open.route.server, &ask.form, fault, &Memo::Parked);
        let (mcp, expired) = (self.clone(), id.clone());
        let expiry = tokio::spawn(async move {
            tokio::time::sleep(Duration::from_secs(mcp.config.questions.expire_seconds.get()) + GRACE).await;
            locked(&mcp.parked.0).remove(&expired);
        });
        parked.insert(id.clone(), ParkedCall { open, ask, _expiry: AbortOnDropHandle::new(expiry) });
        step
    }

    async fn secrets(&self, context: &Context, server: &Server) -> Secrets {
        let granted = self.store.standing(server, &context.actor).await.unwrap_or_default().granted;
        Secrets::of(&server.settings, granted.as_ref().map(|granted| &granted.grant))
    }

    async fn failure(&self, context: &Context, route: &Route, error: &ServiceError) -> Result<McpStep, Problem> {
        let secrets = &self.secrets(context, &route.server).await;
        match (Fault::of(error), error) {
            (fault @ Fault::SignIn(_), _) => Err(self.refusal(context, &route.server, fault).await),
            // rmcp makes this one up when a stream cannot be resumed, and the call has been taken by then.
            (_, ServiceError::McpError(refusal)) if !refusal.message.starts_with("Session expired") => {
                Ok(content::step(
                    &json!({"isError": true, "content": [{"type": "text", "text": refusal.message}]}),
                    secrets,
                ))
            }
            (Fault::Other(cause), _) => {
                route.connection.desk.suspect();
                Ok(McpStep::Doubt { cause: secrets.strike(cause) })
            }
        }
    }
}

/// As when a server has restarted since its last request.
fn was_never_taken(error: &ServiceError) -> bool {
    let ServiceError::TransportSend(unsent) = error else { return false };
    match unsent.error.downcast_ref::<StreamableHttpError<reqwest::Error>>() {
        Some(StreamableHttpError::Client(error)) => error.is_connect(),
        other => matches!(other, Some(StreamableHttpError::SessionExpired)),
    }
}

impl Round {
    async fn next(&self, more: InputRequiredResult) -> Result<Self, Problem> {
        if self.number >= MAX_ROUNDS {
            return Err(Problem::invalid(format!(
                "the server asked to be called again {MAX_ROUNDS} times, and never finished"
            )));
        }
        let form = |(key, request)| match request {
            InputRequest::Elicitation(request) => Ok((key, Form::of(&request.params))),
            _ => Err(Problem::invalid("the server asked for sampling or roots, which Chancery does not offer")),
        };
        let unanswered: Vec<_> = more.input_requests.into_iter().flatten().rev().map(form).collect::<Result<_, _>>()?;
        if unanswered.is_empty() {
            tokio::time::sleep(ROUND_PAUSE).await;
        }
        Ok(Self { number: self.number + 1, state: more.request_state, unanswered, responses: BTreeMap::new() })
    }
}

impl Running {
    fn start(route: Route, call: &CallMcpTool, round: &Round) -> Self {
        let (open, asks) = route.connection.desk.open();
        let name = outside::split(&call.target.tool).unwrap_or_default().1.to_owned();
        let mut params = requests::params(&name, &call.arguments);
        if let Some(state) = &round.state {
            params["requestState"] = state.as_str().into();
        }
        if !round.responses.is_empty() {
            params["inputResponses"] = json!(round.responses);
        }
        let reply = AbortOnDropHandle::new(tokio::spawn(requests::send(route.connection.peer.clone(), name, params)));
        Self { route, reply, asks, _open: open }
    }

    /// The reply, unless the server asks something first.
    async fn wait(&mut self) -> Result<Result<Reply, ServiceError>, Ask> {
        tokio::select! {
            reply = &mut self.reply => Ok(reply.unwrap_or(Err(ServiceError::TransportClosed))),
            Some(ask) = self.asks.recv() => Err(ask),
        }
    }
}

impl Drop for Running {
    /// It may have been given up because its server hangs.
    fn drop(&mut self) {
        if !self.reply.is_finished() {
            self.route.connection.desk.suspect();
        }
    }
}
