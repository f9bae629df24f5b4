//! The installation's checkpoint: one signed line that commits to every chain, and goes where the store's holder cannot
//! take it back.

use std::{collections::BTreeMap, path::PathBuf, sync::Arc, time::Duration};

use anyhow::Context as _;
use bus::Request;
use futures::future::try_join_all;
use kit::{
    config::{self, read_secret},
    webhook::Webhook,
};
use schemas::{Context, OrgId, Problem, Timestamp, evidence::CheckpointInstallation, receipts::ExportPage};
use tokio::io::AsyncWriteExt;

use crate::{
    Receipts,
    format::{Fact, Head},
    verify::Pins,
};

const WEBHOOK_TIMEOUT: Duration = Duration::from_secs(10);

/// Where checkpoints are sent.
pub(crate) struct Witnesses {
    file: Option<PathBuf>,
    webhook: Option<Webhook>,
}

impl Witnesses {
    pub(crate) fn of(settings: &config::Receipts) -> anyhow::Result<Self> {
        let (variable, file) = (settings.checkpoint_token_env.as_deref(), settings.checkpoint_token_file.as_deref());
        let token = read_secret("checkpoint_token", variable, file, &config::variable).context("[receipts]")?;
        let webhook = settings.checkpoint_url.as_ref().map(|url| Webhook::new(url, token, WEBHOOK_TIMEOUT));
        Ok(Self {
            file: settings.checkpoint_file.clone(),
            webhook: webhook.transpose().context("`receipts.checkpoint_url`")?,
        })
    }

    /// Each is tried, whatever becomes of the other.
    pub(crate) async fn tell(&self, line: &str) -> anyhow::Result<()> {
        let written = async {
            let Some(path) = &self.file else { return Ok(()) };
            let mut file = tokio::fs::File::options().create(true).append(true).open(path).await?;
            file.write_all(format!("{line}\n").as_bytes()).await?;
            file.sync_data().await
        };
        let written = written.await.context("`receipts.checkpoint_file`");
        if let Some(webhook) = &self.webhook {
            webhook.post(line.into()).await.context("`receipts.checkpoint_url`")?;
        }
        written
    }
}

impl Receipts {
    pub(crate) async fn installation_checkpoint(&self) -> Result<(Timestamp, String), Problem> {
        let head_of =
            async |org: OrgId| Ok::<_, Problem>((org.clone(), self.checkpoint(&Context::system(org)).await?.head));
        let orgs = BTreeMap::from_iter(try_join_all(self.store.orgs().await?.into_iter().map(head_of)).await?);
        let now = Timestamp::now();
        Ok((now, self.attest_heads(orgs, now)))
    }

    /// Replaces one organisation's head in the stored checkpoint. The others' chains must still answer to theirs.
    pub(crate) async fn pin_anew(&self, org: &OrgId, head: Head) -> Result<(), Problem> {
        let Some((at, line)) = self.store.installation_checkpoint().await? else { return Ok(()) };
        let mut pins = Pins::default();
        // A damaged one is the alarm of `default`, and for its owner to give up.
        if pins.add(line.as_bytes(), &self.own_trust().await?).is_err() && *org != OrgId::default() {
            return Ok(());
        }
        let orgs = pins.system_heads().chain([(org.clone(), head)]).collect();
        self.store.keep_installation_checkpoint(at, &self.attest_heads(orgs, Timestamp::now())).await
    }

    fn attest_heads(&self, orgs: BTreeMap<OrgId, Head>, now: Timestamp) -> String {
        self.author.pen(&OrgId::default(), now).attest(&Fact::InstallationCheckpoint { orgs })
    }
}

pub(crate) async fn checkpoint_installation(
    receipts: Arc<Receipts>,
    _: Request<CheckpointInstallation>,
) -> Result<ExportPage, Problem> {
    Ok(ExportPage { lines: receipts.installation_checkpoint().await?.1 + "\n", next: None })
}
