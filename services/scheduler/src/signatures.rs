//! Standard Webhooks' and GitHub's signatures, and the secrets behind them.

use std::{collections::BTreeMap, sync::Arc};

use base64::prelude::{BASE64_STANDARD, Engine as _};
use bus::Request;
use ring::hmac;
use schemas::{
    Code, Digest, Problem, ScheduleId, Timestamp,
    schedules::{HookSignature, ScheduleSecrets, SetScheduleSecrets},
    secrets::SecretText,
};
use secrecy::{ExposeSecret as _, SecretString};

use crate::{Scheduler, plan::Plan};

const PREFIX: &str = "whsec_";
const TOLERANCE_SECONDS: u64 = 300;
const MIN_SECRET_BYTES: usize = 16;

/// Each has a secret of its own, so that whoever receives results cannot trigger runs.
#[derive(Clone, Copy)]
pub(crate) enum Use {
    Trigger,
    Delivery,
}

impl Use {
    pub(crate) const BOTH: [Self; 2] = [Self::Trigger, Self::Delivery];

    pub(crate) fn secret_name(self, id: &ScheduleId) -> String {
        format!("{id}.{}", if let Self::Trigger = self { "trigger" } else { "delivery" })
    }
}

pub(crate) async fn set_secrets(
    scheduler: Arc<Scheduler>,
    request: Request<SetScheduleSecrets>,
) -> Result<ScheduleSecrets, Problem> {
    let (context, SetScheduleSecrets { id, secrets }) = (&request.context, request.body);
    scheduler.own(context, &id).await?;
    let (given, drawer, mut shown) = ([secrets.trigger, secrets.delivery], scheduler.vault.of(context), [None, None]);
    if given.iter().flatten().any(|secret| secret.trim().len() < MIN_SECRET_BYTES) {
        return Err(Problem::invalid(format!("a secret has at least {MIN_SECRET_BYTES} characters")));
    }
    for ((purpose, given), shown) in Use::BOTH.into_iter().zip(given).zip(&mut shown) {
        let name = purpose.secret_name(&id);
        match given {
            Some(secret) => drop(drawer.set("schedule_secret", [&name], &name, Some(&SecretText(secret))).await?),
            None if drawer.get(&name).await?.is_none() => *shown = Some(written(drawer.derive(&name)?)),
            None => {}
        }
    }
    let [trigger, delivery] = shown;
    Ok(ScheduleSecrets { trigger, delivery })
}

impl Scheduler {
    pub(crate) async fn secret(&self, plan: &Plan, purpose: Use) -> Result<SecretString, Problem> {
        let (creator, name) = (plan.creator(), purpose.secret_name(&plan.schedule.id));
        let drawer = self.vault.of(&creator);
        drawer.get(&name).await?.map_or_else(|| Ok(written(drawer.derive(&name)?).into()), Ok)
    }
}

fn written(key: [u8; 32]) -> String {
    format!("{PREFIX}{}", BASE64_STANDARD.encode(key))
}

/// The standard's secrets are Base64. Any other text is its own key.
fn standard_key(secret: &SecretString) -> hmac::Key {
    let text = secret.expose_secret();
    let decoded = BASE64_STANDARD.decode(text.strip_prefix(PREFIX).unwrap_or(text));
    hmac::Key::new(hmac::HMAC_SHA256, decoded.as_deref().unwrap_or(text.as_bytes()))
}

fn signed_text(id: &str, seconds: &str, body: &[u8]) -> Vec<u8> {
    [id.as_bytes(), seconds.as_bytes(), body].join(&b'.')
}

pub(crate) fn sign(secret: &SecretString, id: &str, at: Timestamp, body: &[u8]) -> [(&'static str, String); 3] {
    let seconds = (at.millis() / 1000).to_string();
    let tag = BASE64_STANDARD.encode(hmac::sign(&standard_key(secret), &signed_text(id, &seconds, body)));
    [("webhook-id", id.into()), ("webhook-timestamp", seconds), ("webhook-signature", format!("v1,{tag}"))]
}

/// Returns the key by which a replay is known, which is drawn only from what is signed.
pub(crate) fn verify(
    scheme: HookSignature,
    secret: &SecretString,
    headers: &BTreeMap<String, String>,
    body: &[u8],
    now: Timestamp,
) -> Result<Digest, Problem> {
    let refusal = |detail: String| Problem::new(Code::Unauthorized, detail);
    let header = |name: &str| headers.get(name).ok_or_else(|| refusal(format!("the header `{name}` is missing")));
    let (is_genuine, key) = match scheme {
        HookSignature::Github => {
            let tag = header("x-hub-signature-256")?.strip_prefix("sha256=").and_then(|tag| hex::decode(tag).ok());
            let key = hmac::Key::new(hmac::HMAC_SHA256, secret.expose_secret().as_bytes());
            (tag.is_some_and(|tag| hmac::verify(&key, body, &tag).is_ok()), Digest::of(body))
        }
        HookSignature::Standard => {
            let (id, seconds, tags) =
                (header("webhook-id")?, header("webhook-timestamp")?, header("webhook-signature")?);
            if !seconds.parse::<i64>().is_ok_and(|sent| sent.abs_diff(now.millis() / 1000) <= TOLERANCE_SECONDS) {
                return Err(refusal("`webhook-timestamp` must be within five minutes of now, in seconds".into()));
            }
            let (key, text) = (standard_key(secret), signed_text(id, seconds, body));
            let mut tags =
                tags.split(' ').take(10).filter_map(|tag| BASE64_STANDARD.decode(tag.strip_prefix("v1,")?).ok());
            (tags.any(|tag| hmac::verify(&key, &text, &tag).is_ok()), Digest::of(id))
        }
    };
    is_genuine.then_some(key).ok_or_else(|| refusal("the signature is not that of this schedule's secret".into()))
}
