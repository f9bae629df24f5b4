//! Reading a mailbox's new messages. Nothing in it is changed, so people and other schedules can read it too.

use std::{fmt::Debug, sync::Arc, time::Instant};

use anyhow::{Context as _, anyhow};
use async_imap::Client;
use futures::TryStreamExt as _;
use kit::config::{MailSecurity, Mailbox, read_secret, variable};
use mail_parser::{Message, MessageParser, MimeHeaders as _};
use rustls::{ClientConfig, crypto::CryptoProvider, pki_types::ServerName};
use rustls_platform_verifier::Verifier;
use schemas::OrgId;
use secrecy::{ExposeSecret as _, SecretString};
use serde::{Deserialize, Serialize};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
};
use tokio_rustls::TlsConnector;

use super::{TIME_LIMIT, authorities, is_listed};

const READ_AT_ONCE: usize = 100;
/// Text comes before attachments, which are not read.
const START_OF_MESSAGE: &str = "BODY.PEEK[]<0.524288>";

/// The last message that was read.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Bookmark {
    validity: u32,
    uid: u32,
}

pub(crate) struct Account {
    settings: Mailbox,
    password: SecretString,
    tls: Option<TlsConnector>,
}

trait Wire: AsyncRead + AsyncWrite + Unpin + Send + Debug {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send + Debug> Wire for T {}

impl Account {
    pub(super) fn new(settings: &Mailbox) -> anyhow::Result<Self> {
        let password =
            read_secret("password", settings.password_env.as_deref(), settings.password_file.as_deref(), &variable)?;
        let tls = || {
            let provider = CryptoProvider::get_default().context("TLS is not set up")?;
            let verifier = Verifier::new_with_extra_roots(authorities(settings.ca_file.as_deref())?, provider.clone())?;
            let config = ClientConfig::builder_with_provider(provider.clone())
                .with_safe_default_protocol_versions()?
                .dangerous()
                .with_custom_certificate_verifier(Arc::new(verifier));
            anyhow::Ok(Arc::new(config.with_no_client_auth()).into())
        };
        Ok(Self {
            settings: settings.clone(),
            password: password.context("give `password_env` or `password_file`")?,
            tls: (settings.security != MailSecurity::None).then(tls).transpose()?,
        })
    }

    pub(super) fn is_of(&self, org: &OrgId) -> bool {
        self.settings.org == *org
    }

    async fn connect(&self) -> anyhow::Result<Client<Box<dyn Wire>>> {
        let Mailbox { host, port, security, .. } = &self.settings;
        let port = port.unwrap_or(if *security == MailSecurity::Tls { 993 } else { 143 });
        let mut wire: Box<dyn Wire> =
            Box::new(TcpStream::connect((host.as_str(), port)).await.context("cannot connect to the mail server")?);
        if *security == MailSecurity::Starttls {
            let mut client = Client::new(wire);
            client.run_command_and_check_ok("STARTTLS", None).await.context("the mail server refuses STARTTLS")?;
            wire = client.into_inner();
        }
        if let Some(tls) = &self.tls {
            wire = Box::new(
                tls.connect(ServerName::try_from(host.clone())?, wire)
                    .await
                    .context("TLS with the mail server failed")?,
            );
        }
        Ok(Client::new(wire))
    }

    /// The messages after the bookmark that these senders have sent, as text. Without one, there are none.
    pub(crate) async fn read(
        &self,
        bookmark: Option<Bookmark>,
        senders: &[String],
    ) -> anyhow::Result<(Bookmark, Vec<String>)> {
        let signed_in = self.connect().await?.login(&self.settings.user, self.password.expose_secret()).await;
        let mut session = signed_in.map_err(|(error, _)| anyhow!("cannot sign in to the mailbox: {error}"))?;
        let folder = session
            .examine(self.settings.folder.as_deref().unwrap_or("INBOX"))
            .await
            .context("cannot open the folder")?;
        let (validity, next) =
            folder.uid_validity.zip(folder.uid_next).context("the mail server numbers no messages")?;
        let mut reached = Bookmark { validity, uid: next.saturating_sub(1) };
        let (mut letters, began) = (Vec::new(), Instant::now());
        // A folder that has been made anew numbers its old messages anew, and they must not run again.
        if let Some(Bookmark { uid: last, .. }) = bookmark.filter(|it| it.validity == validity && it.uid < reached.uid)
        {
            let mut uids = Vec::from_iter(session.uid_search(format!("UID {}:{}", last + 1, reached.uid)).await?);
            uids.sort_unstable();
            for (read, uid) in uids.into_iter().enumerate() {
                if read == READ_AT_ONCE || (read > 0 && began.elapsed() > TIME_LIMIT) {
                    reached.uid = uid - 1;
                    break;
                }
                let fetched: Vec<_> = session.uid_fetch(uid.to_string(), START_OF_MESSAGE).await?.try_collect().await?;
                let message = fetched.iter().find_map(|fetch| MessageParser::new().parse(fetch.body()?));
                letters.extend(
                    message.and_then(|message| letter(&message, senders, self.settings.authenticated_by.as_deref())),
                );
            }
        }
        // All has been read, so a failure here loses nothing.
        session.logout().await.ok();
        Ok((reached, letters))
    }
}

/// Nothing, unless it has one sender, who is listed, and is no machine's reply.
fn letter(message: &Message, senders: &[String], authenticator: Option<&str>) -> Option<String> {
    let raw = |name: &'static str| {
        message
            .headers_raw()
            .filter(move |(it, _)| it.eq_ignore_ascii_case(name))
            .map(|(_, value)| value.trim().to_lowercase())
    };
    let [sender] = message.from()?.as_list()? else { return None };
    let from = sender.address().filter(|address| is_listed(senders, address) && raw("From").count() == 1)?;
    let is_own = raw("Auto-Submitted").any(|value| value.starts_with("auto-replied"))
        || (raw("Auto-Submitted").next().is_some() && message.message_id().is_some_and(|id| id.starts_with("msg_")));
    // The receiving server's header is the topmost. Any below it came with the message.
    let is_vouched = authenticator
        .is_none_or(|server| raw("Authentication-Results").next().is_some_and(|results| has_passed(&results, server)));
    if is_own || !is_vouched {
        return None;
    }
    let attachments = message
        .attachments()
        .filter_map(|part| part.attachment_name())
        .map(|name| format!("Attachment, not read: {name}\n"));
    let (subject, body) = (message.subject().unwrap_or_default(), message.body_text(0).unwrap_or_default());
    Some(format!("From: {from}\nSubject: {subject}\n{}\n{body}", attachments.collect::<String>()))
}

/// A sender can put words of their own into other results, so DMARC must be named once, and must have passed.
fn has_passed(results: &str, server: &str) -> bool {
    let mut results = results.split(';').map(|result| result.split_whitespace().next().unwrap_or_default());
    results.next().is_some_and(|name| name.eq_ignore_ascii_case(server))
        && results.filter(|result| result.starts_with("dmarc=")).eq(["dmarc=pass"])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_counts_only_from_one_listed_sender_whom_the_server_vouches_for() {
        let counts = |headers: &str, server| {
            let raw = format!("{headers}\r\nSubject: Hi\r\n\r\nText");
            letter(&MessageParser::new().parse(&raw).unwrap(), &["*@Example.com".into()], server).is_some()
        };
        assert!(counts("From: Desk <DESK@example.COM>", None));
        for headers in [
            "From: \"desk@example.com\" <other@example.org>",
            "From: desk@example.com, other@example.org",
            "From: other@example.org\r\nFrom: desk@example.com",
            "From: desk@example.com.example.org",
            "From: desk@example.com\r\nAuto-Submitted: auto-replied",
            "From: desk@example.com\r\nAuto-Submitted: auto-generated\r\nMessage-ID: <msg_1@example.com>",
        ] {
            assert!(!counts(headers, None), "{headers}");
        }
        let judged = |results: &str| {
            counts(&format!("Authentication-Results: {results}\r\nFrom: desk@example.com"), Some("mx.example.com"))
        };
        assert!(judged("mx.example.com;\r\n spf=pass; dmarc=pass (p=reject) header.from=example.com"));
        for results in [
            "mx.example.org; dmarc=pass",
            "mx.example.com; spf=pass smtp.mailfrom=\";dmarc=pass \"@example.org; dmarc=fail",
            "mx.example.com; dmarc=fail\r\nAuthentication-Results: mx.example.com; dmarc=pass",
        ] {
            assert!(!judged(results), "{results}");
        }
    }
}
