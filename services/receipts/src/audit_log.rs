//! Searching the audit log.

use schemas::{
    OrgId, Page, Problem,
    audit::{AuditEntry, SearchAudit},
    page::PAGE_SIZE,
};
use serde::Deserialize;
use serde_json::Value;

use crate::{Receipts, store::Stored};

/// How many notes one request searches. A page may therefore be short, or empty, and have a `next`.
const STRETCH: usize = 50_000;
const MAX_SEARCH_BYTES: usize = 1000;

impl Receipts {
    pub(crate) async fn search_audit(&self, org: &OrgId, filter: &SearchAudit) -> Result<Page<AuditEntry>, Problem> {
        let search = filter.search.as_deref().unwrap_or_default().to_lowercase();
        if search.len() > MAX_SEARCH_BYTES {
            return Err(Problem::invalid(format!("`search` takes at most {MAX_SEARCH_BYTES} bytes")));
        }
        let (mut before, mut items, mut searched) = (filter.page.number()?.unwrap_or(u64::MAX), Vec::new(), 0);
        loop {
            let notes = self.store.org(org).notes_before(before).await?;
            if notes.is_empty() {
                return Ok(Page::whole(items));
            }
            for note in &notes {
                if items.len() == PAGE_SIZE || searched == STRETCH {
                    return Ok(Page { items, next: Some(before.to_string()) });
                }
                items.extend(entry(note).filter(|entry| matches(entry, filter, &search)));
                (before, searched) = (note.seq, searched + 1);
            }
        }
    }
}

fn entry(Stored { seq, line, .. }: &Stored) -> Option<AuditEntry> {
    let mut payload = serde_json::from_str::<Value>(line).ok()?.get_mut("payload")?.take();
    let action = payload.get_mut("topic")?.take();
    payload.as_object_mut()?.extend([("action".into(), action), ("seq".into(), (*seq).into())]);
    AuditEntry::deserialize(payload).ok()
}

fn matches(entry: &AuditEntry, filter: &SearchAudit, search: &str) -> bool {
    let facts = entry.facts.iter().map(|(name, value)| format!(" {name} {value}")).collect::<String>();
    let text = format!("{} {}{facts}", entry.actor, entry.action).to_lowercase();
    filter.actor.as_ref().is_none_or(|actor| *actor == entry.actor)
        && filter.action.as_ref().is_none_or(|action| action.trim().eq_ignore_ascii_case(&entry.action))
        && search.split_whitespace().all(|word| text.contains(word))
}
