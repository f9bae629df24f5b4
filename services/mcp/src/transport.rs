//! Opening a connection: to a command, in the sandbox or not, or to a URL.

use std::{
    path::Path,
    process::Stdio,
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::Context as _;
use futures::StreamExt;
use nix::{
    sys::signal::{Signal, killpg},
    unistd::Pid,
};
use outbound::{AllowList, Limits};
use rmcp::{
    ClientLifecycleMode, ClientServiceExt, RoleClient,
    model::ProtocolVersion,
    service::{ClientInitializeError, RunningService},
    transport::{
        AuthClient, IntoTransport, StreamableHttpClientTransport,
        streamable_http_client::StreamableHttpClientTransportConfig,
    },
};
use sandbox::{Environment, Job, Mount};
use schemas::{OrgId, mcp::ServerSettings, text};
use tokio::{
    process::{Child, Command},
    task::JoinHandle,
};
use tokio_util::{
    io::ReaderStream,
    sync::{CancellationToken, DropGuard},
};

use crate::{
    desk::Desk,
    link::{Fault, Plan},
    locked, settings,
    store::Grant,
};

/// Without these, no package runner finds its interpreter or its cache.
const INHERITED: [&str; 2] = ["PATH", "HOME"];
const LAST_WORDS_BYTES: usize = 300;
const YEARS: Duration = Duration::from_secs(1 << 30);

type Service = RunningService<RoleClient, Desk>;

/// A server's processes, if it has any here. They end when this is dropped.
#[derive(Default)]
pub(crate) struct Process {
    child: Option<Child>,
    _confined: Option<DropGuard>,
    stderr: Arc<Mutex<Vec<u8>>>,
    drain: Option<JoinHandle<()>>,
}

impl Drop for Process {
    fn drop(&mut self) {
        // A package runner's server is its grandchild.
        if let Some(leader) = self.child.as_ref().and_then(Child::id) {
            let _ = killpg(Pid::from_raw(leader.cast_signed()), Signal::SIGKILL);
        }
    }
}

impl Process {
    /// Ready to be put after a sentence.
    pub(crate) async fn last_words(mut self) -> String {
        if let Some(drain) = self.drain.take() {
            let _ = tokio::time::timeout(Duration::from_millis(500), drain).await;
        }
        let words = text::one_line(&String::from_utf8_lossy(&locked(&self.stderr)));
        if words.is_empty() { words } else { format!("; its last words: {words}") }
    }
}

fn keep_end(kept: &Mutex<Vec<u8>>, more: &[u8]) {
    let mut kept = locked(kept);
    kept.extend_from_slice(more);
    let excess = kept.len().saturating_sub(LAST_WORDS_BYTES);
    kept.drain(..excess);
}

async fn greet<T, E, A>(desk: Desk, transport: T, is_old: bool) -> Result<Service, Fault>
where
    T: IntoTransport<RoleClient, E, A>,
    E: std::error::Error + Send + Sync + 'static,
{
    let either = ClientLifecycleMode::Auto {
        preferred_versions: vec![ProtocolVersion::V_2026_07_28],
        legacy_version: Some(ProtocolVersion::V_2025_11_25),
    };
    let lifecycle = if is_old { ClientLifecycleMode::Initialize } else { either };
    desk.serve_with_lifecycle(transport, lifecycle).await.map_err(|error| match error.auth_challenge() {
        Some(challenge) => Fault::SignIn(Some(challenge.into())),
        None if error.is_authorization_required() => Fault::SignIn(None),
        None if let ClientInitializeError::TransportError { error, .. } = &error => Fault::of_transport(error),
        None => Fault::other(error),
    })
}

impl Plan {
    /// Some servers of the older revision exit, or hang up, when the newer one's first request comes.
    pub(crate) async fn open(&self, desk: Desk) -> Result<(Service, Process), Fault> {
        match self.open_as(desk.clone(), false).await {
            Err(Fault::Other(_)) => self.open_as(desk, true).await,
            opened => opened,
        }
    }

    async fn open_as(&self, desk: Desk, is_old: bool) -> Result<(Service, Process), Fault> {
        let (settings, mut process) = (&self.server.settings, Process::default());
        let greeted = match (&settings.command, &settings.url) {
            (Some(program), _) if settings.sandbox => {
                greet(desk, self.confine(program, &mut process).map_err(Fault::other)?, is_old).await
            }
            (Some(program), _) => {
                greet(desk, spawn(program, settings, &mut process).map_err(Fault::other)?, is_old).await
            }
            (None, url) => self.dial(url.as_deref().unwrap_or_default(), desk, is_old).await,
        };
        match greeted {
            Ok(service) => Ok((service, process)),
            Err(Fault::Other(cause)) => Err(Fault::Other(cause + &process.last_words().await)),
            Err(fault) => Err(fault),
        }
    }

    fn confine(&self, program: &str, process: &mut Process) -> anyhow::Result<tokio::net::UnixStream> {
        let settings = &self.server.settings;
        let mut job = Job::new([program].into_iter().chain(settings.args.iter().map(String::as_str)), YEARS);
        if let Ok(environment) = Environment::of(&self.mcp.config) {
            environment.add_to(&mut job);
        }
        job.environment.extend(settings.env.iter().map(|(name, value)| (name.clone(), value.0.clone())));
        job.network = settings.network;
        if let Some(directory) = &settings.directory {
            job.mounts.push(Mount::writable(directory));
            job.directory = directory.into();
        }
        let ((ours, theirs), end) = (std::os::unix::net::UnixStream::pair()?, CancellationToken::new());
        let (sandbox, ended, stderr) = (self.mcp.sandbox.clone(), end.clone(), process.stderr.clone());
        process._confined = Some(end.drop_guard());
        process.drain = Some(tokio::spawn(async move {
            match sandbox.converse(job, theirs, &ended).await {
                Ok(finished) => keep_end(&stderr, &finished.stderr),
                Err(error) => keep_end(&stderr, text::prefix(&error.to_string(), LAST_WORDS_BYTES).as_bytes()),
            }
        }));
        ours.set_nonblocking(true)?;
        Ok(tokio::net::UnixStream::from_std(ours)?)
    }

    async fn dial(&self, address: &str, desk: Desk, is_old: bool) -> Result<Service, Fault> {
        let (settings, url) = (&self.server.settings, outbound::parse_url(address).map_err(Fault::other)?);
        let allowed = match (self.server.is_trusted, self.server.org == OrgId::default()) {
            (true, _) => AllowList::origin_of(&url),
            (false, true) => AllowList::parse(&self.mcp.config.web.allow).map_err(Fault::other)?,
            (false, false) => AllowList::default(),
        };
        let http = outbound::Client::new(allowed, Limits { bytes: 0, time: Duration::ZERO })
            .bound_to(&url)
            .await
            .map_err(Fault::other)?;
        let mut headers = settings::headers(settings).map_err(Fault::other)?;
        let grant = self.grant();
        let token = match grant {
            Some(Grant::Token(token)) => Some(token),
            Some(Grant::OAuth { .. }) => None,
            None => settings.token.as_ref(),
        };
        headers.retain(|name, _| name != outbound::header::AUTHORIZATION || (grant.is_none() && token.is_none()));
        // A call that is sent again in a new session could run twice.
        let mut config = StreamableHttpClientTransportConfig::with_uri(address)
            .custom_headers(headers)
            .reinit_on_expired_session(false);
        config.auth_header = token.map(|token| token.0.clone());
        match self.authorisation().await? {
            Some(manager) => {
                greet(desk, StreamableHttpClientTransport::with_client(AuthClient::new(http, manager), config), is_old)
                    .await
            }
            None => greet(desk, StreamableHttpClientTransport::with_client(http, config), is_old).await,
        }
    }
}

fn spawn(
    program: &str,
    settings: &ServerSettings,
    process: &mut Process,
) -> anyhow::Result<(tokio::process::ChildStdout, tokio::process::ChildStdin)> {
    let mut command = Command::new(program);
    command
        .args(&settings.args)
        .env_clear()
        .envs(INHERITED.into_iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
    command.envs(settings.env.iter().map(|(name, value)| (name, &value.0)));
    command.current_dir(settings.directory.as_deref().map_or(Path::new("."), Path::new)).process_group(0);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    // SAFETY: between fork and exec the closure makes one system call.
    #[cfg(target_os = "linux")]
    #[expect(unsafe_code)]
    unsafe {
        // One that hangs would not notice that its input has closed.
        command.pre_exec(|| Ok(nix::sys::prctl::set_pdeathsig(Signal::SIGKILL)?));
    }
    let child = process.child.insert(command.spawn().with_context(|| format!("cannot run {program}"))?);
    let pipes = child.stdout.take().zip(child.stdin.take()).zip(child.stderr.take());
    let (pipes, stderr) = pipes.context("the server has no pipes")?;
    let (kept, mut chunks) = (process.stderr.clone(), ReaderStream::new(stderr));
    process.drain = Some(tokio::spawn(async move {
        while let Some(Ok(chunk)) = chunks.next().await {
            keep_end(&kept, &chunk);
        }
    }));
    Ok(pipes)
}
