//! One connection, kept alive: opened again with back-off when its server dies or hangs.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use rmcp::{
    Peer, RoleClient, ServiceError,
    transport::{DynamicTransportError, streamable_http_client::StreamableHttpError},
};
use schemas::{Context, mcp::ServerStatus, outside::OfferTools, text, tools::ToolSpec};
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout},
};
use tokio_util::task::AbortOnDropHandle;

use crate::{
    Mcp, PATIENCE,
    desk::Desk,
    listing::{self, Listing},
    locked,
    secrets::Secrets,
    store::{Grant, Granted, Health, Server},
};

/// A package runner may first have to fetch the server.
const TIME_TO_START: Duration = Duration::from_secs(90);
const TIME_TO_WAIT: Duration = Duration::from_secs(10);
/// How often the tools are read again, which also finds a server that hangs.
const RECHECK: Duration = Duration::from_secs(30);
/// Between two readings, however often a server says that its tools have changed.
const REST: Duration = Duration::from_millis(200);
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

pub(crate) struct Plan {
    pub(crate) mcp: Arc<Mcp>,
    pub(crate) server: Server,
    /// The token that it shows.
    pub(crate) granted: Option<Granted>,
    /// Whether what it is offered becomes the organisation's tools.
    pub(crate) lists: bool,
}

/// It closes when it is dropped.
pub(crate) struct Link {
    pub(crate) edition: String,
    pub(crate) lists: bool,
    state: watch::Receiver<Result<Arc<Connection>, Fault>>,
    _keeper: AbortOnDropHandle<()>,
}

pub(crate) struct Connection {
    pub(crate) peer: Peer<RoleClient>,
    pub(crate) desk: Desk,
    tools: Mutex<Vec<ToolSpec>>,
}

#[derive(Debug, Clone)]
pub(crate) enum Fault {
    /// With the server's `WWW-Authenticate`, if it sent one.
    SignIn(Option<String>),
    Other(String),
}

impl Fault {
    pub(crate) fn other(cause: impl std::fmt::Display) -> Self {
        Self::Other(text::preview(&text::one_line(&format!("{cause:#}")), 600))
    }

    pub(crate) fn of(error: &ServiceError) -> Self {
        if error.is_authorization_required() || error.auth_challenge().is_some() {
            return Self::SignIn(error.auth_challenge().map(String::from));
        }
        match error {
            ServiceError::TransportSend(error) => Self::of_transport(error),
            other => Self::other(other),
        }
    }

    /// Without the names of rmcp's types.
    pub(crate) fn of_transport(error: &DynamicTransportError) -> Self {
        match error.error.downcast_ref::<StreamableHttpError<reqwest::Error>>() {
            Some(StreamableHttpError::Client(error)) => {
                Self::other(format!("cannot reach it: {}", anyhow::Chain::new(error).last().unwrap_or(error)))
            }
            _ => Self::other(&error.error),
        }
    }
}

impl Connection {
    pub(crate) fn offers(&self, name: &str, version: u32) -> bool {
        locked(&self.tools).iter().any(|tool| tool.name == name && tool.version == version)
    }
}

impl Link {
    pub(crate) fn start(plan: Plan, edition: String) -> Arc<Self> {
        let (news, state) = watch::channel(Err(Fault::other("it is still starting")));
        Arc::new(Self {
            edition,
            lists: plan.lists,
            state,
            _keeper: AbortOnDropHandle::new(tokio::spawn(plan.keep(news))),
        })
    }

    /// Waits a little for a server that is starting.
    pub(crate) async fn connection(&self) -> Result<Arc<Connection>, Fault> {
        let is_settled = |state: &Result<Arc<Connection>, Fault>| match state {
            Ok(connection) => !connection.peer.is_transport_closed() && !connection.desk.is_suspect(),
            Err(fault) => matches!(fault, Fault::SignIn(_)),
        };
        let mut state = self.state.clone();
        let _ = timeout(TIME_TO_WAIT, async { state.wait_for(is_settled).await.map(drop) }).await;
        let state = self.state.borrow().clone();
        if is_settled(&state) || state.is_err() { state } else { Err(Fault::other("it is not answering")) }
    }
}

impl Plan {
    pub(crate) fn grant(&self) -> Option<&Grant> {
        self.granted.as_ref().map(|granted| &granted.grant)
    }

    async fn keep(self, news: watch::Sender<Result<Arc<Connection>, Fault>>) {
        let mut pause = FIRST_PAUSE;
        loop {
            let began = Instant::now();
            let Err(fault) = self.attend(&news).await;
            drop(news.send_replace(Err(fault.clone())));
            let (status, trouble) = match fault {
                Fault::SignIn(_) => {
                    (ServerStatus::NeedsSignIn, "it asks for a token, or has refused the one that it was shown".into())
                }
                Fault::Other(cause) => (ServerStatus::Retrying, self.without_secrets(cause)),
            };
            if status == ServerStatus::Retrying {
                tracing::warn!(org = %self.server.org, server = %self.server.name, trouble, "an MCP server is not connected");
            }
            self.report(Health { status, revision: None, tools: 0, trouble: Some(trouble) }).await;
            pause = match status {
                ServerStatus::NeedsSignIn => LONGEST_PAUSE,
                _ if began.elapsed() > LONGEST_PAUSE => FIRST_PAUSE,
                _ => pause,
            };
            sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    async fn attend(
        &self,
        news: &watch::Sender<Result<Arc<Connection>, Fault>>,
    ) -> Result<std::convert::Infallible, Fault> {
        let desk = Desk::default();
        let opened = timeout(TIME_TO_START, self.open(desk.clone())).await;
        let (service, process) =
            opened.map_err(|_| Fault::other(format!("it did not answer within {TIME_TO_START:?}")))??;
        let connection = Arc::new(Connection { peer: service.peer().clone(), desk, tools: Mutex::default() });
        let watching = async {
            loop {
                match self.read_tools(&connection).await {
                    // It is not replaced while it may be at work on other calls.
                    Err(Fault::Other(_)) if connection.desk.is_at_work() => {
                        connection.desk.suspect();
                        sleep(REST).await;
                        continue;
                    }
                    read => read?,
                }
                connection.desk.clear_suspicion();
                drop(news.send_replace(Ok(connection.clone())));
                sleep(REST).await;
                // A server with one thread cannot answer while it works.
                while timeout(RECHECK, connection.desk.needs_recheck()).await.is_err() && connection.desk.is_busy() {}
            }
        };
        tokio::select! {
            ended = watching => ended,
            _ = service.waiting() => Err(Fault::other(format!("it closed the connection{}", process.last_words().await))),
        }
    }

    async fn read_tools(&self, connection: &Connection) -> Result<(), Fault> {
        let known = locked(&connection.tools).clone();
        let Listing { tools, trouble } = listing::read(&connection.peer, &self.server, &known).await?;
        locked(&connection.tools).clone_from(&tools);
        if !self.lists {
            return Ok(());
        }
        let (count, revision) =
            (tools.len(), connection.peer.peer_info().map(|info| info.protocol_version.to_string()));
        let offer = OfferTools { source: self.server.source(), tools: Some(tools) };
        let offered = self.mcp.bus.call(&Context::system(self.server.org.clone()), &offer, PATIENCE).await;
        if offered.as_ref().is_err_and(schemas::Problem::is_transient) {
            connection.desk.recheck();
        }
        let trouble = offered.err().map(|problem| problem.detail).or(trouble).map(|it| self.without_secrets(it));
        self.report(Health { status: ServerStatus::Connected, revision, tools: count, trouble }).await;
        Ok(())
    }

    async fn report(&self, health: Health) {
        if self.lists
            && let Err(problem) = self.mcp.store.set_health(&self.server, &health).await
        {
            tracing::warn!(%problem, "cannot store how an MCP server is doing");
        }
    }

    fn without_secrets(&self, text: String) -> String {
        Secrets::of(&self.server.settings, self.grant()).strike(text)
    }
}
