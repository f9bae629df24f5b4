//! Each person's own secrets, for the connections that take one.

use std::sync::Arc;

use bus::Request;
use kit::config::Config;
use schemas::{
    Page, Problem,
    secrets::{ListSecrets, SecretSlot, SetSecret},
};

use crate::Tools;

pub(crate) async fn list(tools: Arc<Tools>, request: Request<ListSecrets>) -> Result<Page<SecretSlot>, Problem> {
    tools.vault.of(&request.context).slots(personal_connections(&tools.service.config)).await.map(Page::whole)
}

pub(crate) async fn set(tools: Arc<Tools>, request: Request<SetSecret>) -> Result<SecretSlot, Problem> {
    let (SetSecret { name, secret }, known) = (&request.body, personal_connections(&tools.service.config));
    tools.vault.of(&request.context).set("personal_secret", known, name, secret.as_ref()).await
}

fn personal_connections(config: &Config) -> Vec<&String> {
    config.connections.iter().filter(|(_, connection)| connection.personal).map(|(name, _)| name).collect()
}
