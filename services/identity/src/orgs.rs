//! Founding organisations, and keeping each one's queue in step with its quotas and its seats.

use std::{sync::Arc, time::Duration};

use bus::{Request, provision::Capacity};
use schemas::{
    ActorId, Code, Context, OrgId, Page, Problem, Timestamp,
    audit::Entrance,
    orgs::{AddOrg, ListOrgs, Org, Quotas, ResetOrgKey, SetQuotas},
    subject,
};

use crate::{Identity, keys, names, store::Change};

/// Each has a stream, and a pull from every `session` replica.
const MAX_ORGS: usize = 1000;

pub(crate) async fn list(identity: Arc<Identity>, request: Request<ListOrgs>) -> Result<Page<Org>, Problem> {
    let (context, mut orgs) = (&request.context, identity.store.orgs().await?);
    let sees_all = context.org == OrgId::default() && context.role() == schemas::access::Role::Owner;
    orgs.retain(|org| sees_all || org.id == context.org);
    Ok(Page::whole(orgs))
}

pub(crate) async fn add(identity: Arc<Identity>, request: Request<AddOrg>) -> Result<Org, Problem> {
    let AddOrg { org, key_digest } = request.body;
    let name = names::required("name", Some(&org.name))?;
    let org = Org { id: names::id(&name, 1)?, name, quotas: org.quotas, created_at: Timestamp::now() };
    if identity.store.key(&key_digest).await?.is_none() {
        if identity.store.orgs().await?.len() >= MAX_ORGS {
            return Err(Problem::invalid(format!("an installation has at most {MAX_ORGS} organisations")));
        }
        let founder = Context::system(org.id.clone());
        let mut change = identity.store.of(&founder).change().await?;
        if !change.found(&org).await? {
            return Err(Problem::new(Code::NameTaken, format!("there is an organisation {} already", org.id)));
        }
        change.add_key(&key_digest, &keys::unscoped(&key_digest, &ActorId::owner(), None), Entrance::Key).await?;
        note_twice(&mut change, &request.context, "organisation_added", facts(org.quotas)).await?;
        identity.commit(change).await?;
    }
    identity.provision(&org.id).await
}

pub(crate) async fn set_quotas(identity: Arc<Identity>, request: Request<SetQuotas>) -> Result<Org, Problem> {
    let SetQuotas { id, quotas } = request.body;
    if identity.store.org(&id).await?.quotas != quotas {
        let inside = Context::system(id.clone());
        let mut change = identity.store.of(&inside).change().await?;
        change.set_quotas(quotas).await?;
        note_twice(&mut change, &request.context, "quotas_set", facts(quotas)).await?;
        identity.commit(change).await?;
    }
    identity.provision(&id).await
}

pub(crate) async fn reset_key(identity: Arc<Identity>, request: Request<ResetOrgKey>) -> Result<Org, Problem> {
    let ResetOrgKey { id, key_digest } = request.body;
    if id == OrgId::default() {
        return Err(Problem::invalid("that is the host's own key: replace it with `chancery owner reset`"));
    }
    let (org, inside) = (identity.store.org(&id).await?, Context::system(id));
    if identity.store.key(&key_digest).await?.is_none() {
        let (key, mut change) =
            (keys::unscoped(&key_digest, &ActorId::owner(), None), identity.store.of(&inside).change().await?);
        change.end_keys_of(&key.holder).await?;
        change.add_key(&key_digest, &key, Entrance::Key).await?;
        note_twice(&mut change, &request.context, "owner_key_reset", vec![("key", key.id.to_string())]).await?;
        identity.commit(change).await?;
    }
    Ok(org)
}

/// What the installation's owner does to an organisation goes on the chains of both.
async fn note_twice(
    change: &mut Change<'_>,
    caller: &Context,
    action: &str,
    mut facts: Vec<(&str, String)>,
) -> Result<(), Problem> {
    facts.push(("organisation", change.context().org.to_string()));
    change.note_for(caller, action, facts.clone()).await?;
    if caller.org == change.context().org {
        return Ok(());
    }
    facts.push(("by", format!("{}/{}", caller.org, caller.actor)));
    change.note(action, facts).await
}

fn facts(Quotas { tasks_per_minute, concurrent_tasks, queued_tasks }: Quotas) -> Vec<(&'static str, String)> {
    let quotas = [
        ("tasks_per_minute", tasks_per_minute),
        ("concurrent_tasks", concurrent_tasks),
        ("queued_tasks", queued_tasks),
    ];
    quotas.into_iter().filter_map(|(name, quota)| Some((name, quota?.to_string()))).collect()
}

/// Finishes what a crash cut short, and follows a change of `[limits]`. The host sets `default` back at each start.
pub(crate) async fn restore_queues(identity: Arc<Identity>) {
    let restore = async || {
        for org in identity.store.orgs().await? {
            if org.id != OrgId::default() || org.quotas != Quotas::default() {
                identity.provision(&org.id).await?;
            }
        }
        Ok(())
    };
    if let Err(problem) = bus::retry(Duration::MAX, restore).await {
        tracing::error!(%problem, "could not check the organisations' queues; the next start tries again");
    }
}

impl Identity {
    pub(crate) async fn capacity(&self, org: &Org) -> Result<Capacity, Problem> {
        Ok(self.config.limits.capacity(self.bus.replicas().await?, org.quotas))
    }

    /// When this returns, the organisation's queue is as its rows say.
    pub(crate) async fn provision(&self, id: &OrgId) -> Result<Org, Problem> {
        let rows = async || Ok::<_, Problem>((self.store.org(id).await?, self.store.seats_of(id).await?));
        let mut applied = None;
        // Two requests may reach the broker in either order, so whichever is last reads the rows again.
        loop {
            let wanted = rows().await?;
            if applied.as_ref() == Some(&wanted) {
                self.bus.announce(subject::ORGS_CHANGED, &()).await;
                return Ok(wanted.0);
            }
            self.bus.provision_queue(id, self.capacity(&wanted.0).await?, &wanted.1).await?;
            applied = Some(wanted);
        }
    }
}
