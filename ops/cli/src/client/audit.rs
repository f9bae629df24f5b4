//! `chancery audit` and `chancery sign-ins`.

use anyhow::Result;
use schemas::{
    ActorId,
    audit::{AuditEntry, SignInRecord},
};

use super::{
    Format,
    api::Api,
    screen::{BAD, GOOD},
    table::{self, Cell},
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Words that the actor, the action and the facts must hold between them
    words: Vec<String>,
    /// Only what this account did
    #[arg(long, value_name = "ID")]
    actor: Option<ActorId>,
    /// Only this action, such as key_revoked
    #[arg(long)]
    action: Option<String>,
    #[command(flatten)]
    extent: Extent,
}

#[derive(clap::Args)]
pub(crate) struct Extent {
    /// At most this many, newest first
    #[arg(long, short = 'n', value_name = "N", default_value_t = 50)]
    limit: usize,
    #[command(flatten)]
    format: Format,
}

pub(super) async fn search(Args { words, actor, action, extent }: Args, api: &Api) -> Result<()> {
    let query =
        [("search", Some(words.join(" "))), ("actor", actor.map(|actor| actor.to_string())), ("action", action)];
    let entries: Vec<AuditEntry> = api.list("/v1/audit", &query, Some(extent.limit)).await?;
    table::print(&entries, extent.format.json, "No entries.", ["WHEN", "ACTOR", "ACTION", "FACTS"], |entry| {
        let facts: Vec<_> = entry.facts.iter().map(|(name, value)| format!("{name}: {value}")).collect();
        [Cell::time(entry.at), Cell::new(&entry.actor), Cell::new(&entry.action), Cell::new(facts.join(", "))]
    })
}

pub(super) async fn sign_ins(Extent { limit, format }: Extent, api: &Api) -> Result<()> {
    let records: Vec<SignInRecord> = api.list("/v1/sign-ins", &[], Some(limit)).await?;
    table::print(&records, format.json, "No sign-ins.", ["WHEN", "WHO", "BY", "FROM", "OUTCOME"], |record| {
        let outcome =
            record.refusal.as_ref().map_or_else(|| Cell::styled(GOOD, "let in"), |why| Cell::styled(BAD, why));
        let who = record.actor.as_ref().map_or("unknown", ActorId::as_str);
        [Cell::time(record.at), Cell::new(who), Cell::new(record.entrance), Cell::new(&record.client), outcome]
    })
}
