//! An installation's secrets, and the share of them that each service gets.

use std::{fs::File, path::Path};

use anyhow::{Context as _, ensure};
use bus::{Address, Bus, Keyring};
use kit::credentials::{Credentials, Secret};
use schemas::{Digest, InstanceId, OrgId, ServiceName};
use serde::{Deserialize, Serialize};

use crate::{data_dir::DataDir, endpoint::NatsLogin, json_file};

/// Only the host's tools read these. The three are independent, so that one can be replaced alone.
#[derive(Serialize, Deserialize)]
pub(crate) struct Secrets {
    pub(crate) keyring: Keyring,
    signing_key: Secret,
    pub(crate) owner_key: Secret,
}

impl Secrets {
    pub(crate) fn generate() -> Self {
        Self { keyring: Keyring::generate(), signing_key: random(), owner_key: api_key() }
    }

    /// Makes the commands that change the secrets take turns, until the file is dropped.
    pub(crate) fn lock(data: &DataDir) -> anyhow::Result<File> {
        let folder = data.secrets().with_file_name("");
        let lock = || {
            kit::files::create_private_dir(&folder)?;
            let file = File::open(&folder)?;
            file.lock().map(|()| file)
        };
        lock().with_context(|| format!("cannot use {}", folder.display()))
    }

    pub(crate) fn load(data: &DataDir) -> anyhow::Result<Self> {
        json_file::read(&data.secrets()).context("this needs the host's credentials")
    }

    pub(crate) fn load_or_create(data: &DataDir) -> anyhow::Result<Self> {
        let file = data.secrets();
        if file.try_exists()? {
            return json_file::read(&file);
        }
        // New keys could not authenticate what is queued, nor continue the chains under the key that auditors trust.
        ensure!(
            !data.stores().exists() && !data.is_cluster(),
            "{} is missing, but the installation around it is not: restore the file, or name an empty directory with --data",
            file.display()
        );
        let secrets = Self::generate();
        json_file::write(&file, &secrets)?;
        Ok(secrets)
    }

    /// Fails unless both have one root secret, as a cluster and whatever it takes over must.
    pub(crate) fn require_same(&self, other: &Self, source: &Path) -> anyhow::Result<()> {
        let mark = |secrets: &Self| Digest::of(Secret::from(secrets.keyring.derive("installation")).expose());
        ensure!(
            mark(self) == mark(other),
            "this cluster has other secrets: make one in a new folder, with `chancery cluster init --secrets-from {}`",
            source.display()
        );
        Ok(())
    }

    pub(crate) fn credentials(&self, service: ServiceName, bus: &Address) -> Credentials {
        Credentials {
            bus: self.keyring.credentials(service, bus.clone()),
            database_url: None,
            signing_key: (service == ServiceName::Receipts).then(|| self.signing_key.clone()),
            owner_key_digest: (service == ServiceName::Identity).then(|| Digest::of(self.owner_key.expose())),
            callout_key: (service == ServiceName::Identity).then(|| bus::callout::Issuer::secret(&self.keyring).into()),
            sealing_key: matches!(
                service,
                ServiceName::Llm
                    | ServiceName::Tools
                    | ServiceName::Scheduler
                    | ServiceName::Mcp
                    | ServiceName::Gateway
            )
            .then(|| self.keyring.derive(&format!("sealing {service}")).into()),
        }
    }

    pub(crate) fn client_login(&self, org: &OrgId, bus: &Address) -> NatsLogin {
        let user = bus::broker_config::client_user(org);
        let password = Secret::from(self.keyring.password(&user)).expose().into();
        let url = bus.urls.first().cloned().unwrap_or_default();
        let urls = if bus.urls.len() > 1 { bus.urls.clone() } else { Vec::new() };
        NatsLogin { url, user, password, urls, ca_file: bus.ca_file.clone() }
    }

    /// A connection with one service's rights, for the host's own commands.
    pub(crate) async fn connect(&self, service: ServiceName, bus: Address) -> anyhow::Result<Bus> {
        Ok(Bus::connect(self.keyring.credentials(service, bus), InstanceId::generate()).await?)
    }

    /// In memory only. Returns the new key's digest.
    pub(crate) fn replace_owner_key(&mut self) -> Digest {
        self.owner_key = api_key();
        Digest::of(self.owner_key.expose())
    }
}

fn random() -> Secret {
    Keyring::generate().derive("random").into()
}

fn api_key() -> Secret {
    format!("chy_{}", random().expose()).into()
}
