//! Mailing a notice.

use anyhow::{Context as _, anyhow, ensure};
use kit::config::{MailSecurity, Smtp, read_secret, variable};
use lettre::{
    Address, AsyncSmtpTransport, AsyncTransport as _, Message, Tokio1Executor,
    message::{
        Mailbox,
        header::{ContentType, HeaderName, HeaderValue},
    },
    transport::smtp::{
        authentication::Credentials,
        client::{Certificate, Tls, TlsParameters},
    },
};
use schemas::{MessageId, inbox::Notice, text};
use secrecy::ExposeSecret as _;

use super::{TIME_LIMIT, authorities, is_listed};
use crate::deliveries::Mishap;

pub(crate) struct Sender {
    transport: AsyncSmtpTransport<Tokio1Executor>,
    from: Mailbox,
    recipients: Vec<String>,
}

impl Sender {
    pub(super) fn new(settings: &Smtp) -> anyhow::Result<Self> {
        let tls = || {
            let mut builder = TlsParameters::builder(settings.host.clone());
            for authority in authorities(settings.ca_file.as_deref())? {
                builder = builder.add_root_certificate(Certificate::from_der(authority.to_vec())?);
            }
            anyhow::Ok(builder.build()?)
        };
        let (tls, port) = match settings.security {
            MailSecurity::Tls => (Tls::Wrapper(tls()?), 465),
            MailSecurity::Starttls => (Tls::Required(tls()?), 587),
            MailSecurity::None => (Tls::None, 25),
        };
        let mut builder = AsyncSmtpTransport::<Tokio1Executor>::builder_dangerous(&settings.host)
            .tls(tls)
            .port(settings.port.unwrap_or(port));
        let password =
            read_secret("password", settings.password_env.as_deref(), settings.password_file.as_deref(), &variable)?;
        ensure!(
            settings.user.is_some() == password.is_some(),
            "give `user` together with `password_env` or `password_file`"
        );
        if let Some((user, password)) = settings.user.clone().zip(password) {
            builder = builder.credentials(Credentials::new(user, password.expose_secret().into()));
        }
        let from = settings.from.parse().context("`from` is no address")?;
        Ok(Self { transport: builder.build(), from, recipients: settings.recipients.clone() })
    }

    pub(crate) fn recipient(&self, address: &str) -> anyhow::Result<Address> {
        let shown = text::preview(address, 100);
        let address: Address = address.parse().with_context(|| format!("{shown:?} is no email address"))?;
        ensure!(is_listed(&self.recipients, address.as_ref()), "{shown} is not among the operator's `smtp.recipients`");
        Ok(address)
    }

    pub(super) async fn send(&self, address: &str, id: &MessageId, notice: &Notice) -> Result<(), Mishap> {
        let message = Message::builder()
            .from(self.from.clone())
            .to(self.recipient(address).map_err(Mishap::Lasting)?.into())
            .subject(text::escape_controls(&notice.title))
            .message_id(Some(format!("<{id}@{}>", self.from.email.domain())))
            // So that no machine answers it, a mailbox that Chancery watches included.
            .raw_header(HeaderValue::new(HeaderName::new_from_ascii_str("Auto-Submitted"), "auto-generated".into()))
            .header(ContentType::TEXT_PLAIN)
            .body(notice.text.clone());
        let sending = self.transport.send(message.map_err(|error| Mishap::Lasting(error.into()))?);
        match tokio::time::timeout(TIME_LIMIT, sending).await {
            Ok(Ok(_)) => Ok(()),
            Ok(Err(error)) if error.is_permanent() => Err(Mishap::Lasting(anyhow!("{error}"))),
            Ok(Err(error)) => Err(Mishap::Passing(anyhow!("{error}"))),
            Err(_) => Err(Mishap::Passing(anyhow!("the mail server took too long"))),
        }
    }
}
