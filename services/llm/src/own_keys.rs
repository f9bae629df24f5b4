//! The keys that an organisation brings for the installation's models. With one, its calls to that model go on its own
//! account: the installation's limits and outages there are not its own.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use bus::Request;
use kit::{cache::Cache, vault::Vault};
use schemas::{
    Context, Digest, OrgId, Page, Problem,
    secrets::{ListProviderKeys, SecretSlot, SetProviderKey},
};
use secrecy::ExposeSecret;

use crate::{Llm, models::Model};

/// How soon every replica uses a new key.
const LIFETIME: Duration = Duration::from_secs(1);

/// By name, each with the digest of its key.
#[derive(Clone, Default)]
pub(crate) struct OwnModels(BTreeMap<String, (Digest, Arc<Model>)>);

pub(crate) struct OwnKeys {
    vault: Vault,
    current: Cache<OrgId, OwnModels>,
    /// Outlasts the cache, so that a model keeps its connections and its rest.
    last: Mutex<HashMap<OrgId, OwnModels>>,
}

impl OwnKeys {
    pub(crate) fn new(vault: Vault) -> Self {
        Self { vault, current: Cache::new(LIFETIME), last: Mutex::default() }
    }
}

impl OwnModels {
    pub(crate) fn in_place_of<'a>(&'a self, shared: &'a Model) -> &'a Model {
        self.0.get(&shared.settings.name).map_or(shared, |(_, own)| own)
    }
}

impl Llm {
    /// A key that cannot be read fails the call, which must not go on the installation's account instead.
    pub(crate) async fn own_models(&self, context: &Context) -> Result<Arc<OwnModels>, Problem> {
        let load = async || {
            let keys = self.own_keys.vault.of(context).open().await?;
            let mut last = self.own_keys.last.lock().unwrap_or_else(PoisonError::into_inner);
            let (mut known, mut own) = (last.remove(&context.org).unwrap_or_default(), OwnModels::default());
            for (name, key) in keys.into_iter().filter(|(name, _)| self.models.keyed().any(|keyed| keyed == name)) {
                let digest = Digest::of(key.expose_secret());
                let model = match known.0.remove(&name).filter(|(known, _)| *known == digest) {
                    Some((_, model)) => model,
                    None => Arc::new(self.models.with_key(&name, key.expose_secret()).map_err(Problem::internal)?),
                };
                own.0.insert(name, (digest, model));
            }
            last.insert(context.org.clone(), own.clone());
            Ok(own)
        };
        self.own_keys.current.get(&context.org, load).await
    }
}

pub(crate) async fn list(llm: Arc<Llm>, request: Request<ListProviderKeys>) -> Result<Page<SecretSlot>, Problem> {
    llm.own_keys.vault.of(&request.context).slots(llm.models.keyed()).await.map(Page::whole)
}

pub(crate) async fn set(llm: Arc<Llm>, request: Request<SetProviderKey>) -> Result<SecretSlot, Problem> {
    let (SetProviderKey { name, secret }, names) = (&request.body, Vec::from_iter(llm.models.keyed()));
    let slot = llm.own_keys.vault.of(&request.context).set("provider_key", names, name, secret.as_ref()).await?;
    // By then no replica has the earlier one.
    tokio::time::sleep(LIFETIME).await;
    Ok(slot)
}
