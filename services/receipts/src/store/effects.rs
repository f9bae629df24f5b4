//! The calls that have been admitted, as people read them.

use kit::{params, sql, sql::Row};
use schemas::{
    CallId, Page, Problem,
    page::PAGE_SIZE,
    receipts::{Effect, EffectStatus, ListEffects},
};

use super::{Reader, entry};
use crate::ledger::Entry;

impl Reader<'_> {
    pub(crate) async fn effect(&self, id: &CallId) -> Result<Effect, Problem> {
        effect(&self.call(id).await?)?.ok_or_else(|| Problem::not_found("effect", id))
    }

    pub(crate) async fn entry_of_effect(&self, id: &CallId) -> Result<Entry, Problem> {
        entry(&self.call(id).await?)
    }

    async fn call(&self, id: &CallId) -> Result<Row, Problem> {
        let select = self.visible(sql!("SELECT * FROM calls WHERE org = $1 AND id = $2", self.org, id));
        self.database.fetch_optional(select).await?.ok_or_else(|| Problem::not_found("effect", id))
    }

    pub(crate) async fn effects(&self, request: &ListEffects) -> Result<Page<Effect>, Problem> {
        let (time, id) = request.page.before()?;
        let select = sql!("SELECT * FROM calls WHERE org = $1 AND (created_at, id) < ($2, $3)", self.org, time, id);
        let select = match request.status {
            None => select.and("AND status IS NOT NULL", vec![]),
            // Spelled out, so that the planner can use the partial index.
            Some(EffectStatus::Unknown) => select.and("AND status = 'unknown'", vec![]),
            Some(status) => select.and("AND status = ?", params![status.to_string()]),
        };
        let select = self.visible(select).and("ORDER BY created_at DESC, id DESC LIMIT ?", params![PAGE_SIZE + 1]);
        let rows = self.database.fetch_all(select).await?;
        let effects = rows.iter().filter_map(|row| effect(row).transpose()).collect::<Result<_, _>>()?;
        Ok(Page::newest_first(effects, |effect: &Effect| (effect.created_at, effect.id.as_str())))
    }
}

fn effect(row: &Row) -> Result<Option<Effect>, Problem> {
    Ok(entry(row)?.into_effect(row.optional("arguments", Row::json)?.unwrap_or_default()))
}
