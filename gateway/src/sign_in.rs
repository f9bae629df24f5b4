//! Signing a browser in and out. Each gives the `Set-Cookie` header for the reply.

use std::time::Duration;

use axum::http::{HeaderValue, request::Parts};
use schemas::{
    Digest, Problem, Timestamp,
    identity::{KEY_LIFETIME, SignIn, SignOut},
};

use crate::{
    Gateway,
    credential::{COOKIE, cookie_digest, new_secret},
};

impl Gateway {
    /// Spends the link that has this code.
    pub async fn sign_in(&self, request: &Parts, code: &str) -> Result<HeaderValue, Problem> {
        self.site.require_same_origin(request)?;
        let secret = new_secret();
        let sign_in = SignIn { link_digest: Digest::of(code), cookie_digest: cookie_digest(&secret) };
        let signed_in = self.ask_for_anyone(&sign_in).await?;
        // The browser is about to lose the means to end its earlier sign-in.
        self.end_sign_in(request).await?;
        tracing::info!(client = self.site.client(request).map(tracing::field::display), "a browser signed in");
        Ok(self.site.set_cookie(request, COOKIE, &secret, signed_in.expires_at.since(Timestamp::now())))
    }

    /// When this returns, no replica takes the cookie.
    pub async fn sign_out(&self, request: &Parts) -> Result<HeaderValue, Problem> {
        self.site.require_same_origin(request)?;
        self.end_sign_in(request).await?;
        tokio::time::sleep(KEY_LIFETIME).await;
        Ok(self.site.set_cookie(request, COOKIE, "", Duration::ZERO))
    }

    async fn end_sign_in(&self, request: &Parts) -> Result<(), Problem> {
        let Some(secret) = self.site.cookie(request, COOKIE) else { return Ok(()) };
        self.ask_for_anyone(&SignOut { cookie_digest: cookie_digest(&secret) }).await
    }
}
