//! Receipting an administrative change. Its note is stored in the change's own transaction.

use schemas::{Context, Problem, Timestamp, receipts::RecordNote, text};

use crate::{
    outbox::{self, Outgoing},
    sql::Transaction,
};

/// Keeps a note far below the limit of one.
const MAX_FACT_BYTES: usize = 2000;

/// Facts are ids, names and numbers, since a chain cannot be erased. Flush the outbox after the commit.
pub async fn note<'a>(
    tx: &mut Transaction,
    context: &Context,
    action: &str,
    facts: impl IntoIterator<Item = (&'a str, String)>,
) -> Result<(), Problem> {
    let facts = facts.into_iter().map(|(name, value)| (name.into(), text::preview(&value, MAX_FACT_BYTES))).collect();
    // The id rises with time, so notes of one millisecond keep their order.
    let key = format!("audit:{}", schemas::MessageId::generate());
    let note = RecordNote { key: key.clone(), session_id: None, topic: action.into(), facts };
    outbox::put(tx, &key, Timestamp::now(), &Outgoing::Note { context: context.without_access(), note }).await
}
