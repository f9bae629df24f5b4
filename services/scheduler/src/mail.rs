//! The configuration's mail servers.

mod imap;
mod smtp;

use std::{collections::BTreeMap, path::Path, time::Duration};

use anyhow::Context as _;
pub(crate) use imap::Bookmark;
use kit::config::Config;
use rustls::pki_types::{CertificateDer, pem::PemObject as _};
use schemas::{MessageId, OrgId, Problem, inbox::Notice, patterns, text};

use crate::deliveries::Mishap;

const TIME_LIMIT: Duration = Duration::from_secs(30);

pub(crate) struct Mail {
    sender: Option<smtp::Sender>,
    mailboxes: BTreeMap<String, imap::Account>,
}

impl Mail {
    pub(crate) fn new(config: &Config) -> anyhow::Result<Self> {
        let account = |(name, settings): (&String, _)| {
            Ok((name.clone(), imap::Account::new(settings).with_context(|| format!("`mailboxes.{name}`"))?))
        };
        Ok(Self {
            sender: config.smtp.as_ref().map(smtp::Sender::new).transpose().context("`smtp`")?,
            mailboxes: config.mailboxes.iter().map(account).collect::<anyhow::Result<_>>()?,
        })
    }

    pub(crate) fn sender(&self) -> anyhow::Result<&smtp::Sender> {
        self.sender.as_ref().context("no mail can be sent until the operator configures `[smtp]`")
    }

    pub(crate) async fn send(&self, address: &str, id: &MessageId, notice: &Notice) -> Result<(), Mishap> {
        self.sender().map_err(Mishap::Lasting)?.send(address, id, notice).await
    }

    pub(crate) fn mailbox(&self, org: &OrgId, name: &str) -> Result<&imap::Account, Problem> {
        let unknown =
            || format!("the configuration has no `[mailboxes.{}]` for this organisation", text::preview(name, 60));
        self.mailboxes.get(name).filter(|account| account.is_of(org)).ok_or_else(|| Problem::invalid(unknown()))
    }
}

fn is_listed(list: &[String], address: &str) -> bool {
    list.iter().any(|pattern| patterns::matches(&pattern.trim().to_lowercase(), &address.to_lowercase()))
}

fn authorities(file: Option<&Path>) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let Some(file) = file else { return Ok(Vec::new()) };
    let read = CertificateDer::pem_file_iter(file).and_then(Iterator::collect);
    read.with_context(|| format!("cannot read the certificates in {}", file.display()))
}
