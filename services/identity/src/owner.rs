//! Replacing the owner's key. Only the host's tools ask for it, with this service's own credentials.

use std::{collections::BTreeMap, sync::Arc};

use bus::Request;
use schemas::{Problem, Timestamp, identity::ResetOwner, receipts::RecordNote, text};

use crate::{Identity, keys};

const TOPIC: &str = "owner_key_reset";
/// The longest name that DNS allows.
const HOST_BYTES: usize = 253;

pub(crate) async fn reset(identity: Arc<Identity>, request: Request<ResetOwner>) -> Result<(), Problem> {
    let ResetOwner { key_digest, host } = request.body;
    let key = keys::id_of(&key_digest).to_string();
    let facts = BTreeMap::from([("key".into(), key.clone()), ("host".into(), text::prefix(&host, HOST_BYTES).into())]);
    let note = RecordNote { key: format!("{TOPIC}:{key}"), session_id: None, topic: TOPIC.into(), facts };
    identity.store.replace_owner_key(&key_digest, request.context, note, Timestamp::now()).await?;
    identity.outbox.flush();
    Ok(())
}
