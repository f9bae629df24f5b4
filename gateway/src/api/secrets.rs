//! An organisation's provider keys, and a person's secrets for connections. Neither is ever given back.

use schemars::JsonSchema;
use schemas::{
    Page,
    secrets::{ListProviderKeys, ListSecrets, SecretSlot, SecretText, SetProviderKey, SetSecret},
};
use serde::Deserialize;

use crate::{body::JsonBody, caller::Caller, failure::Reply, params::Name};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct NewSecret {
    /// One word of ASCII, of at most 8 KiB.
    secret: SecretText,
}

pub(super) async fn list_provider_keys(caller: Caller) -> Reply<Page<SecretSlot>> {
    caller.relay(&ListProviderKeys {}).await
}

pub(super) async fn set_provider_key(
    caller: Caller,
    Name(name): Name,
    JsonBody(body): JsonBody<NewSecret>,
) -> Reply<SecretSlot> {
    caller.relay(&SetProviderKey { name, secret: Some(body.secret) }).await
}

pub(super) async fn erase_provider_key(caller: Caller, Name(name): Name) -> Reply<SecretSlot> {
    caller.relay(&SetProviderKey { name, secret: None }).await
}

pub(super) async fn list_secrets(caller: Caller) -> Reply<Page<SecretSlot>> {
    caller.relay(&ListSecrets {}).await
}

pub(super) async fn set_secret(
    caller: Caller,
    Name(name): Name,
    JsonBody(body): JsonBody<NewSecret>,
) -> Reply<SecretSlot> {
    caller.relay(&SetSecret { name, secret: Some(body.secret) }).await
}

pub(super) async fn erase_secret(caller: Caller, Name(name): Name) -> Reply<SecretSlot> {
    caller.relay(&SetSecret { name, secret: None }).await
}
