//! An installation's secrets, and the share of them that each service gets.

use anyhow::ensure;
use bus::{Address, Keyring};
use kit::credentials::{Credentials, Secret};
use schemas::{Digest, OrgId, ServiceName};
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
        let random = || Secret::from(Keyring::generate().derive("random"));
        let owner_key = format!("chy_{}", random().expose()).into();
        Self { keyring: Keyring::generate(), signing_key: random(), owner_key }
    }

    pub(crate) fn load_or_create(data: &DataDir) -> anyhow::Result<Self> {
        let file = data.secrets();
        if file.try_exists()? {
            return json_file::read(&file);
        }
        // New keys could not authenticate what is queued, nor continue the chains under the key that auditors trust.
        ensure!(
            !data.stores().exists(),
            "{} is missing, but the stores beside it are not: restore the file, or name an empty directory with --data",
            file.display()
        );
        let secrets = Self::generate();
        json_file::write(&file, &secrets)?;
        Ok(secrets)
    }

    pub(crate) fn credentials(&self, service: ServiceName, bus: &Address) -> Credentials {
        Credentials {
            bus: self.keyring.credentials(service, bus.clone()),
            database_url: None,
            signing_key: (service == ServiceName::Receipts).then(|| self.signing_key.clone()),
            owner_key_digest: (service == ServiceName::Identity).then(|| Digest::of(self.owner_key.expose())),
        }
    }

    pub(crate) fn client_login(&self, org: &OrgId, url: String) -> NatsLogin {
        let user = bus::broker_config::client_user(org);
        NatsLogin { url, password: Secret::from(self.keyring.password(&user)).expose().into(), user }
    }
}
