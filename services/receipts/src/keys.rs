//! Which key signs, and the registry of all that have.

use std::sync::Arc;

use anyhow::{Context as _, ensure};
use bus::Request;
use kit::config;
use schemas::{
    Context, OrgId, Problem,
    evidence::CompromiseKey,
    receipts::{GetKeys, PublicKey, PublicKeys},
    text,
};

use crate::{Receipts, signer::Signer, store::Store, verify::Trust};

/// The key that a rotation has left, if any.
pub(crate) fn rotated() -> anyhow::Result<Option<Signer>> {
    let name = config::Receipts::SIGNING_KEY;
    let key = config::variable(name).filter(|key| !key.trim().is_empty());
    key.map(|key| Signer::parse(&key).with_context(|| format!("{name} is no signing key"))).transpose()
}

/// Registers the key to sign with. It must be the newest, so that no fault or slip brings an old one back.
pub(crate) async fn take_up(service: &kit::Service, store: &Store) -> anyhow::Result<Signer> {
    let first = service.credentials.signing_key.as_ref().map(|key| Signer::parse(key.expose()));
    let first = first.transpose().context("the `signing_key` in the credentials of receipts")?;
    // A release without the registry signed with this one.
    if let Some(first) = &first
        && store.keys().await?.is_empty()
        && !store.orgs().await?.is_empty()
    {
        store.register(&first.public_key()).await?;
    }
    let signer = rotated()?.or(first).context("the credentials of receipts have no `signing_key`")?;
    store.register(&signer.public_key()).await?;
    let newest = store.keys().await?.pop().map(|key| key.keyid).unwrap_or_default();
    ensure!(
        newest == signer.keyid(),
        "the signing key {} was replaced by {newest}: put that one in {}, or run `chancery receipts rotate`",
        signer.keyid(),
        config::Receipts::SIGNING_KEY
    );
    Ok(signer)
}

impl Receipts {
    pub(crate) async fn note_rotation(&self) -> Result<(), Problem> {
        let [.., old, new] = &self.store.keys().await?[..] else { return Ok(()) };
        let facts =
            [("keyid", new.keyid.clone()), ("algorithm", new.algorithm.clone()), ("replaces", old.keyid.clone())];
        self.note(&Context::system(OrgId::default()), "signing_key_rotated", &new.keyid, facts).await
    }

    /// For finding damage, which a compromised key's signature shows as well as any.
    pub(crate) async fn own_trust(&self) -> Result<Trust, Problem> {
        let keys = self.store.keys().await?.into_iter().map(|key| PublicKey { compromised: false, ..key });
        Trust::new(&Vec::from_iter(keys.chain([self.author.signer.public_key()]))).map_err(Problem::internal)
    }
}

pub(crate) async fn list(receipts: Arc<Receipts>, _: Request<GetKeys>) -> Result<PublicKeys, Problem> {
    Ok(PublicKeys { keys: receipts.store.keys().await? })
}

pub(crate) async fn compromise(
    receipts: Arc<Receipts>,
    request: Request<CompromiseKey>,
) -> Result<PublicKeys, Problem> {
    let (keys, keyid) = (receipts.store.keys().await?, request.body.keyid.trim().to_lowercase());
    let key = keys
        .iter()
        .find(|key| key.keyid == keyid)
        .ok_or_else(|| Problem::not_found("signing key", text::preview(&keyid, 64)))?;
    if keys.last() == Some(key) || keyid == receipts.author.signer.keyid() {
        return Err(Problem::invalid(
            "that key still signs: run `chancery receipts rotate`, and restart, before you mark it",
        ));
    }
    receipts.note(&request.context, "signing_key_compromised", &keyid, [("keyid", keyid.clone())]).await?;
    receipts.store.register(&PublicKey { compromised: true, ..key.clone() }).await?;
    Ok(PublicKeys { keys: receipts.store.keys().await? })
}
