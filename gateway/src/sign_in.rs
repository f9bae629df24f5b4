//! Signing a browser in and out. Each gives the `Set-Cookie` header for the reply.

use std::time::Duration;

use axum::http::{HeaderValue, request::Parts};
use schemas::{
    Code, Digest, Problem, Timestamp,
    identity::{BeginOidc, FinishOidc, KEY_LIFETIME, OidcAttempt, SignIn, SignOut, SignedIn},
    secrets::SecretText,
};

use crate::{
    Gateway,
    credential::{COOKIE, cookie_digest, new_secret},
};

const ATTEMPT_COOKIE: &str = "oidc";
const ATTEMPT_LIFETIME: Duration = Duration::from_mins(15);

impl Gateway {
    /// Spends the link that has this code.
    pub async fn sign_in(&self, request: &Parts, code: &str) -> Result<HeaderValue, Problem> {
        self.site.require_same_origin(request)?;
        let secret = new_secret();
        let sign_in = SignIn {
            link_digest: Digest::of(code),
            cookie_digest: cookie_digest(&secret),
            client: self.site.address(request),
        };
        self.welcome(request, &secret, self.ask_for_anyone(&sign_in).await?).await
    }

    /// Where to send a browser that signs in with a provider, and the cookie by which it is known on its return.
    pub async fn begin_oidc(&self, request: &Parts, provider: &str) -> Result<(String, HeaderValue), Problem> {
        let attempt = self.attempt(request, provider, new_secret() + &new_secret())?;
        let cookie = self.site.set_cookie(request, ATTEMPT_COOKIE, &attempt.secret.0, ATTEMPT_LIFETIME);
        Ok((self.ask_for_anyone(&BeginOidc { attempt }).await?, cookie))
    }

    pub async fn finish_oidc(
        &self,
        request: &Parts,
        provider: &str,
        state: &str,
        code: &str,
    ) -> Result<HeaderValue, Problem> {
        let stale = || Problem::new(Code::Unauthorized, "that sign-in took too long, or was begun in another browser");
        let attempt = self.attempt(request, provider, self.site.cookie(request, ATTEMPT_COOKIE).ok_or_else(stale)?)?;
        let (secret, client, code) = (new_secret(), self.site.address(request), SecretText(code.into()));
        let finish = FinishOidc { attempt, state: state.into(), code, cookie_digest: cookie_digest(&secret), client };
        self.welcome(request, &secret, self.ask_for_anyone(&finish).await?).await
    }

    fn attempt(&self, request: &Parts, provider: &str, secret: String) -> Result<OidcAttempt, Problem> {
        let redirect_uri = self.site.whole_link(request, &format!("sign-in/{provider}/callback"))?;
        Ok(OidcAttempt { provider: provider.into(), secret: SecretText(secret), redirect_uri })
    }

    async fn welcome(&self, request: &Parts, secret: &str, signed_in: SignedIn) -> Result<HeaderValue, Problem> {
        // The browser is about to lose the means to end its earlier sign-in.
        self.end_sign_in(request).await?;
        tracing::info!(client = self.site.client(request).map(tracing::field::display), "a browser signed in");
        Ok(self.site.set_cookie(request, COOKIE, secret, signed_in.expires_at.since(Timestamp::now())))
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
