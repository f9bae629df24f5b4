//! Keys and links. Their text is made here and shown once; `identity` gets only its digest.

use axum::http::request::Parts;
use schemas::{
    ActorId, Digest, Endpoint, OrgId, Problem,
    identity::{IssuedLink, SignInLink},
    keys::{AddKey, IssuedKey, NewKey},
    orgs::{AddOrg, FoundedOrg, NewOrg, ResetOrgKey},
    people::Invite,
};

use crate::{
    Caller,
    credential::{new_key, new_secret},
};

impl Caller {
    pub async fn issue_key(&self, key: NewKey) -> Result<IssuedKey, Problem> {
        let token = new_key();
        Ok(IssuedKey { key: self.ask(&AddKey { key_digest: Digest::of(&token), key }).await?, token })
    }

    pub async fn found_org(&self, org: NewOrg) -> Result<FoundedOrg, Problem> {
        let token = new_key();
        Ok(FoundedOrg { org: self.ask(&AddOrg { key_digest: Digest::of(&token), org }).await?, token })
    }

    pub async fn reset_org_key(&self, id: OrgId) -> Result<FoundedOrg, Problem> {
        let token = new_key();
        Ok(FoundedOrg { org: self.ask(&ResetOrgKey { key_digest: Digest::of(&token), id }).await?, token })
    }

    pub async fn invite(&self, request: &Parts, id: ActorId) -> Result<SignInLink, Problem> {
        self.link(request, |link_digest| Invite { id, link_digest }).await
    }

    pub(crate) async fn link<E>(&self, request: &Parts, store: impl FnOnce(Digest) -> E) -> Result<SignInLink, Problem>
    where
        E: Endpoint<Reply = IssuedLink>,
    {
        let code = new_secret();
        let url = self.gateway.site().whole_link(request, &format!("sign-in?code={code}"))?;
        Ok(SignInLink { url, expires_at: self.ask(&store(Digest::of(code))).await?.expires_at })
    }
}
