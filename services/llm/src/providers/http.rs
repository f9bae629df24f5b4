//! What providers over HTTP share: pooled connections, time-outs, and failures that name a remedy.

use std::{
    error::Error,
    net::IpAddr,
    time::{Duration, SystemTime},
};

use anyhow::Context as _;
use bytes::Bytes;
use futures::{Stream, TryStreamExt};
use reqwest::{Client, Request, RequestBuilder, Response, Url, header, redirect};
use secrecy::ExposeSecret;
use serde::Serialize;
use tokio::time::{Instant, timeout, timeout_at};

use super::{redaction::Redactor, refusal};
use crate::{
    failure::{Failure, Kind},
    settings::Server,
};

const CONNECT_TIME: Duration = Duration::from_secs(10);
/// How long a provider may take over the end of a body whose meaning is already clear.
pub(super) const LINGER: Duration = Duration::from_secs(2);
/// Framing included, which is most of a stream.
const MAX_BODY_MIB: usize = 64;
const MAX_ERROR_BYTES: usize = 16 * 1024;

pub(super) struct Endpoint {
    client: Client,
    /// Everything but the body.
    template: Request,
    redactor: Redactor,
    address: String,
    source: String,
    first_byte: Duration,
    next_byte: Duration,
}

/// The body of a response that began well.
pub(super) struct Body {
    response: Response,
    deadline: Instant,
    first_byte: Duration,
    next_byte: Duration,
    received: usize,
}

impl Endpoint {
    /// `path` goes after the base URL, unless the user has put it there already.
    pub(super) fn new(
        server: &Server,
        path: &str,
        authorize: impl FnOnce(RequestBuilder) -> RequestBuilder,
    ) -> anyhow::Result<Self> {
        let mut url = server.base_url.clone();
        url.set_path(&format!("{}{path}", server.base_url.path().trim_end_matches('/').trim_end_matches(path)));
        Self::at(server, url, authorize)
    }

    pub(super) fn at(
        server: &Server,
        url: Url,
        authorize: impl FnOnce(RequestBuilder) -> RequestBuilder,
    ) -> anyhow::Result<Self> {
        let client = client(&url).context("cannot set up HTTPS; are the system's CA certificates installed?")?;
        let template = authorize(client.post(url)).header(header::CONTENT_TYPE, "application/json").build();
        let template = template.map_err(reqwest::Error::without_url)?;
        let credential = template.headers().values().find(|value| value.is_sensitive());
        let credential = credential.and_then(|value| value.to_str().ok()?.rsplit(' ').next());
        Ok(Self {
            redactor: Redactor::new(&server.base_url, credential),
            client,
            template,
            address: server.address(),
            source: server.source.clone(),
            first_byte: server.first_byte,
            next_byte: server.next_byte,
        })
    }

    pub(super) async fn post(&self, json: &impl Serialize) -> Result<Body, Failure> {
        let mut request = self.template.try_clone().expect("the template has no body");
        *request.body_mut() = Some(serde_json::to_vec(json).expect("requests have a JSON form").into());
        let (first_byte, next_byte) = (self.first_byte, self.next_byte);
        let deadline = Instant::now() + first_byte;
        let response = timeout_at(deadline, self.client.execute(request)).await;
        let mut response = response.map_err(|_| slow_start(first_byte))?.map_err(transport)?;
        if response.status().is_success() {
            return Ok(Body { response, deadline, first_byte, next_byte, received: 0 });
        }
        let mut body = Vec::new();
        // The status stands even if its explanation never comes.
        let _ = timeout(LINGER, async {
            while let (true, Ok(Some(piece))) = (body.len() < MAX_ERROR_BYTES, response.chunk().await) {
                body.extend(piece);
            }
        })
        .await;
        let pause = refusal::pause(response.headers(), SystemTime::now());
        Err(refusal::of_response(response.status().as_u16(), pause, &String::from_utf8_lossy(&body)))
    }

    /// Turns a failure into one line for a person: who failed, how, and what to do. Every failure must pass here.
    pub(super) fn explain(&self, failure: Failure) -> Failure {
        let source = &self.source;
        let remedy = match failure.kind {
            Kind::Unreachable | Kind::Absent => format!("; start its server, or correct the address (from {source})"),
            Kind::Misdirected => {
                format!("; check the model's name and the address, often ending in /v1 (from {source})")
            }
            Kind::BadKey => format!("; check the key (for the model from {source})"),
            Kind::QuotaSpent => "; add credit with the provider, or use another model".into(),
            Kind::TimedOut | Kind::Broken | Kind::Busy(_) | Kind::ContextOverflow | Kind::Rejected => String::new(),
        };
        let quote = self.redactor.quote(&failure.detail);
        Failure { detail: format!("the model at {} {}{remedy}", self.address, quote.trim_end_matches('.')), ..failure }
    }
}

impl Body {
    pub(super) fn is_json(&self) -> bool {
        let kind = self.response.headers().get(header::CONTENT_TYPE);
        kind.is_some_and(|kind| kind.as_bytes().starts_with(b"application/json"))
    }

    pub(super) async fn text(&mut self) -> Result<String, Failure> {
        let pieces: Vec<_> = self.pieces().try_collect().await?;
        Ok(String::from_utf8_lossy(&pieces.concat()).into_owned())
    }

    pub(super) fn pieces(&mut self) -> impl Stream<Item = Result<Bytes, Failure>> + Send {
        futures::stream::try_unfold(self, |body| async { Ok(body.next().await?.map(|piece| (piece, body))) })
    }

    async fn next(&mut self) -> Result<Option<Bytes>, Failure> {
        let piece = match timeout_at(self.deadline, self.response.chunk()).await {
            Ok(piece) => piece.map_err(transport)?,
            Err(_) if self.received == 0 => return Err(slow_start(self.first_byte)),
            Err(_) => {
                let seconds = self.next_byte.as_secs();
                let detail = format!("fell silent for {seconds} s; if it is only slow, raise `next_byte_seconds`");
                return Err(Failure::new(Kind::TimedOut, detail));
            }
        };
        self.deadline = Instant::now() + self.next_byte;
        self.received += piece.as_ref().map_or(0, Bytes::len);
        if self.received > MAX_BODY_MIB << 20 {
            return Err(Failure::new(Kind::Rejected, format!("sent a stream of over {MAX_BODY_MIB} MiB")));
        }
        Ok(piece)
    }

    /// Reads to the end in the background, because only then does the connection return to the pool.
    pub(super) fn release(mut self) {
        tokio::spawn(timeout(LINGER, async move { while let Ok(Some(_)) = self.response.chunk().await {} }));
    }
}

pub(super) fn bearer(request: RequestBuilder, server: &Server) -> RequestBuilder {
    match &server.key {
        Some(key) => request.bearer_auth(key.expose_secret()),
        None => request,
    }
}

pub(super) fn key_header(request: RequestBuilder, name: &'static str, server: &Server) -> RequestBuilder {
    let Some(key) = server.key.as_ref().map(ExposeSecret::expose_secret) else { return request };
    match header::HeaderValue::from_str(key) {
        Ok(mut value) => {
            value.set_sensitive(true);
            request.header(name, value)
        }
        // The builder keeps the error, which does not quote the value.
        Err(_) => request.header(name, key),
    }
}

fn client(url: &Url) -> reqwest::Result<Client> {
    let mut builder = Client::builder()
        .user_agent(concat!("chancery/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_TIME)
        // A redirect would carry the conversation to a server that no one chose.
        .redirect(redirect::Policy::none());
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    if host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback()) {
        builder = builder.no_proxy();
    }
    if url.scheme() == "http" {
        // So a local model works on a host that has no certificates.
        builder = builder.tls_certs_only([]);
    }
    builder.build()
}

fn slow_start(allowed: Duration) -> Failure {
    let detail = format!("sent nothing for {} s; if it is only slow, raise `first_byte_seconds`", allowed.as_secs());
    Failure::new(Kind::TimedOut, detail)
}

fn transport(error: reqwest::Error) -> Failure {
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn Error), |&cause| cause.source());
    let cause = causes.last().unwrap_or(&error);
    match (error.is_connect(), error.is_timeout()) {
        (true, true) => Failure::new(Kind::Absent, "cannot be reached: the connection timed out"),
        (true, false) => Failure::new(Kind::Unreachable, format!("cannot be reached: {cause}")),
        (false, _) => Failure::new(Kind::Broken, format!("broke off its reply: {cause}")),
    }
}
