//! Whose a key or a cookie is, and the log of who came in and who was turned away.

use std::{sync::Arc, time::Duration};

use bus::Request;
use schemas::{
    ActorId, Code, Context, Digest, OrgId, Page, Problem, Timestamp,
    access::Access,
    audit::{Entrance, ListSignIns, SignInRecord},
    identity::{Authenticate, Principal},
};

use crate::{Identity, store::Key};

/// From one address, past which its failures answer `rate_limited` and are not logged.
const FAILURES_PER_MINUTE: u64 = 30;

/// Why someone was turned away, and who they were if that is known.
pub(crate) struct Refusal {
    pub(crate) problem: Problem,
    pub(crate) org: OrgId,
    pub(crate) actor: Option<ActorId>,
}

impl Refusal {
    pub(crate) fn in_org(org: &OrgId, actor: Option<&ActorId>, reason: impl Into<String>) -> Self {
        Self { problem: Problem::new(Code::Unauthorized, reason), org: org.clone(), actor: actor.cloned() }
    }

    /// A stranger's failure is logged for whoever runs the installation.
    pub(crate) fn of_stranger(reason: impl Into<String>) -> Self {
        Self::in_org(&OrgId::default(), None, reason)
    }
}

impl From<Problem> for Refusal {
    fn from(problem: Problem) -> Self {
        Self { problem, org: OrgId::default(), actor: None }
    }
}

pub(crate) async fn by_digest(identity: Arc<Identity>, request: Request<Authenticate>) -> Result<Principal, Problem> {
    let Authenticate { key_digest, client } = &request.body;
    let holder = async {
        let key = match identity.store.key(key_digest).await? {
            Some(key) => Some(key),
            None => identity.store.key_of_sign_in(key_digest, Timestamp::now()).await?,
        };
        identity.holder(key).await
    };
    identity.unless_refused(Entrance::Key, client.as_deref(), holder).await
}

pub(crate) async fn list_sign_ins(
    identity: Arc<Identity>,
    request: Request<ListSignIns>,
) -> Result<Page<SignInRecord>, Problem> {
    identity.store.of(&request.context).sign_ins(&request.body.page).await
}

impl Identity {
    pub(crate) async fn holder_of(&self, key: &Digest) -> Result<Principal, Refusal> {
        self.holder(self.store.key(key).await?).await
    }

    pub(crate) async fn holder(&self, key: Option<Key>) -> Result<Principal, Refusal> {
        let key = key.ok_or_else(|| Refusal::of_stranger("this installation does not know that API key"))?;
        let refuse = |reason| Refusal::in_org(&key.org, Some(&key.listed.holder), reason);
        if key.is_revoked {
            return Err(refuse("that API key has been revoked"));
        }
        if key.listed.expires_at.is_some_and(|end| end <= Timestamp::now()) {
            return Err(refuse("that API key has expired"));
        }
        let context = Context::new(key.org.clone(), key.listed.holder.clone());
        let person = self.store.of(&context).person(&context.actor).await?;
        // A sign-in's end is no bound on the keys that its person makes.
        let expires_at = key.listed.expires_at.filter(|_| key.entrance == Entrance::Key);
        let access = Access { scopes: key.listed.scopes, expires_at, ..crate::people::access_of(&person) };
        Ok(Principal { org: context.org, actor: context.actor, access: access.into() })
    }

    /// Logs a failure against `client`, if there is one. A credential that is good is never held back by others' failures.
    pub(crate) async fn unless_refused<T>(
        &self,
        entrance: Entrance,
        client: Option<&str>,
        attempt: impl Future<Output = Result<T, Refusal>>,
    ) -> Result<T, Problem> {
        let Refusal { problem, org, actor } = match attempt.await {
            Ok(admitted) => return Ok(admitted),
            Err(refusal) => refusal,
        };
        let Some(client) = client.filter(|_| problem.code == Code::Unauthorized) else { return Err(problem) };
        let minute = Duration::from_mins(1);
        if self.store.failures_within(client, minute).await? >= FAILURES_PER_MINUTE {
            let detail = format!("{problem}, and this address has failed {FAILURES_PER_MINUTE} times in a minute");
            return Err(Problem::new(Code::RateLimited, detail).retry_after(minute));
        }
        self.store.log_sign_in(&org, actor.as_ref(), entrance, client, Some(&problem.detail)).await?;
        Err(problem)
    }
}
