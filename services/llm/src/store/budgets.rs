//! The budgets that were set through the API, and the warnings that have been given.

use kit::{
    audit, sql,
    sql::{Json, Row},
};
use schemas::{
    BudgetId, Problem, Timestamp,
    budgets::{MAX_BUDGETS, Source, Terms},
};

use super::{Ledger, Store};
use crate::budgets::{Cap, Rule};

impl Ledger<'_> {
    pub(crate) async fn budgets(&self) -> Result<Vec<Rule>, Problem> {
        let select = sql!("SELECT id, terms FROM budgets WHERE org = $1", &self.context.org);
        let rows = self.store.database.fetch_shared(select).await?;
        let mut rules = rows.iter().map(|row| rule(row, Source::Api)).collect::<Result<Vec<_>, _>>()?;
        // Not in SQL, where the order depends on the database's locale.
        rules.sort_by(|a, b| a.id.cmp(&b.id));
        Ok(rules)
    }

    pub(crate) async fn set_budget(&self, id: &BudgetId, terms: &Terms) -> Result<(), Problem> {
        let (org, mut tx) = (&self.context.org, self.store.database.begin().await?);
        tx.lock([format!("budgets {org}")]).await?;
        let others = tx.fetch_all(sql!("SELECT id FROM budgets WHERE org = $1 AND id <> $2", org, id.as_str())).await?;
        if others.len() >= MAX_BUDGETS {
            return Err(Problem::invalid(format!(
                "an organisation has at most {MAX_BUDGETS} budgets: remove one, or cover many subjects with a budget \
                 that names none"
            )));
        }
        let upsert = "INSERT INTO budgets (org, id, terms) VALUES ($1, $2, $3)
                      ON CONFLICT (org, id) DO UPDATE SET terms = excluded.terms WHERE budgets.terms <> excluded.terms";
        if tx.execute(sql!(upsert, org, id.as_str(), Json(terms))).await? > 0 {
            audit::note(
                &mut tx,
                self.context,
                "budget_set",
                [("budget", id.to_string()), ("terms", terms.to_string())],
            )
            .await?;
        }
        tx.commit().await
    }

    pub(crate) async fn remove_budget(&self, id: &BudgetId) -> Result<(), Problem> {
        let delete = sql!("DELETE FROM budgets WHERE org = $1 AND id = $2", &self.context.org, id.as_str());
        let mut tx = self.store.database.begin().await?;
        if tx.execute(delete).await? > 0 {
            audit::note(&mut tx, self.context, "budget_removed", [("budget", id.to_string())]).await?;
        }
        tx.commit().await
    }

    /// True for one caller in all the replicas, for each cap and `until`.
    pub(crate) async fn note_warning(&self, cap: &Cap, until: Timestamp, now: Timestamp) -> Result<bool, Problem> {
        let insert = sql!(
            "INSERT INTO budget_warnings (org, id, source, terms, subject, ends_at) VALUES ($1, $2, $3, $4, $5, $6)
             ON CONFLICT DO NOTHING",
            &self.context.org,
            cap.id.as_str(),
            cap.source.to_string(),
            Json(&cap.terms),
            &cap.subject,
            until,
        );
        let mut tx = self.store.database.begin().await?;
        let is_first = tx.execute(insert).await? == 1;
        if is_first {
            tx.execute(sql!("DELETE FROM budget_warnings WHERE ends_at < $1", now)).await?;
            tx.commit().await?;
        }
        Ok(is_first)
    }
}

impl Store {
    /// Each budget that has warned in its present period, in any organisation, and for how many subjects.
    /// One from the configuration may have changed since.
    pub(crate) async fn warnings(&self, now: Timestamp) -> Result<Vec<(Rule, u32)>, Problem> {
        let select = sql!(
            "SELECT id, source, terms, COUNT(*) AS subjects FROM budget_warnings AS w
             WHERE ends_at > $1 AND (source = 'configuration' OR EXISTS
                 (SELECT 1 FROM budgets AS b WHERE b.org = w.org AND b.id = w.id AND b.terms = w.terms))
             GROUP BY 1, 2, 3",
            now,
        );
        let rows = self.database.fetch_all(select).await?;
        rows.iter().map(|row| Ok((rule(row, row.parse("source")?)?, row.integer("subjects")?))).collect()
    }
}

fn rule(row: &Row, source: Source) -> Result<Rule, Problem> {
    Ok(Rule { id: row.parse("id")?, source, terms: row.json("terms")? })
}
