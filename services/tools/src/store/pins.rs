//! The definitions of outside tools: each as its source offers it, and as a person last accepted it.

use kit::{
    audit, sql,
    sql::{Database, Row, Statement},
};
use schemas::{Context, Digest, Problem, tools::ToolSpec};

use super::Store;

/// A tool that is no longer offered keeps its row, so that it cannot come back changed and unseen.
pub(super) const TABLES: &str = "
CREATE TABLE outside_sources (org TEXT NOT NULL, source TEXT NOT NULL, offer TEXT NOT NULL, PRIMARY KEY (org, source));
CREATE TABLE outside_tools (
    org TEXT NOT NULL, name TEXT NOT NULL, source TEXT NOT NULL, offered TEXT, accepted TEXT, PRIMARY KEY (org, name))";

/// A tool that is on offer. Its definitions are canonical JSON, since a server need not keep its keys in one order.
pub(crate) struct Pin {
    pub(crate) name: String,
    pub(crate) source: String,
    pub(crate) offered: String,
    pub(crate) accepted: Option<String>,
}

/// One organisation's outside tools.
#[derive(Clone, Copy)]
pub(crate) struct Pins<'a> {
    database: &'a Database,
    context: &'a Context,
}

impl Store {
    pub(crate) fn pins<'a>(&'a self, context: &'a Context) -> Pins<'a> {
        Pins { database: &self.0, context }
    }
}

impl Pins<'_> {
    /// All that are offered as they were accepted, or the one of that name.
    pub(crate) async fn accepted(self, name: Option<&str>) -> Result<Vec<ToolSpec>, Problem> {
        let org = &self.context.org;
        let select = match name {
            Some(name) => {
                sql!("SELECT offered FROM outside_tools WHERE org = $1 AND name = $2 AND offered = accepted", org, name)
            }
            None => sql!("SELECT offered FROM outside_tools WHERE org = $1 AND offered = accepted ORDER BY name", org),
        };
        self.database.fetch_all(select).await?.iter().map(|row| row.json("offered")).collect()
    }

    pub(crate) async fn offered(self) -> Result<Vec<Pin>, Problem> {
        let select = sql!("SELECT * FROM outside_tools WHERE org = $1 AND offered IS NOT NULL", &self.context.org);
        self.database.fetch_all(select).await?.iter().map(pin).collect()
    }

    /// Those that wait for a person.
    pub(crate) async fn held(self) -> Result<Vec<Pin>, Problem> {
        let select = "SELECT * FROM outside_tools
                      WHERE org = $1 AND offered IS NOT NULL AND (accepted IS NULL OR accepted <> offered) ORDER BY name";
        self.database.fetch_all(sql!(select, &self.context.org)).await?.iter().map(pin).collect()
    }

    pub(crate) async fn names_of_workers_tools(self) -> Result<Vec<String>, Problem> {
        let select = "SELECT name FROM outside_tools
                      WHERE org = $1 AND source LIKE 'worker:%' AND offered IS NOT NULL ORDER BY name";
        self.database.fetch_all(sql!(select, &self.context.org)).await?.iter().map(|row| row.text("name")).collect()
    }

    /// Changes nothing if the tool is offered otherwise by now.
    pub(crate) async fn accept(self, Pin { name, offered, .. }: &Pin) -> Result<(), Problem> {
        let update = "UPDATE outside_tools SET accepted = offered
                      WHERE org = $1 AND name = $2 AND offered = $3 AND (accepted IS NULL OR accepted <> offered)";
        let mut tx = self.database.begin().await?;
        if tx.execute(sql!(update, &self.context.org, name, offered)).await? > 0 {
            let facts = [("tool", name.clone()), ("digest", Digest::of(offered).to_string())];
            audit::note(&mut tx, self.context, "tool_accepted", facts).await?;
        }
        tx.commit().await
    }

    pub(crate) async fn is_last_offer(self, source: &str, tools: &[ToolSpec]) -> Result<bool, Problem> {
        let Some(row) = self.database.fetch_optional(self.last_offer(source)).await? else { return Ok(false) };
        Ok(row.text("offer")? == Digest::of_json(&tools).to_string())
    }

    fn last_offer(self, source: &str) -> Statement {
        sql!("SELECT offer FROM outside_sources WHERE org = $1 AND source = $2", &self.context.org, source)
    }

    /// With `trusts_first`, a source's first offer is accepted as it stands.
    pub(crate) async fn take_offer(self, source: &str, tools: &[ToolSpec], trusts_first: bool) -> Result<(), Problem> {
        let (org, digest) = (&self.context.org, Digest::of_json(&tools).to_string());
        let mut tx = self.database.begin().await?;
        tx.lock([format!("outside {org} {source}")]).await?;
        let last = tx.fetch_optional(self.last_offer(source)).await?.map(|row| row.text("offer")).transpose()?;
        if last.as_ref() == Some(&digest) {
            return Ok(());
        }
        let upsert = "INSERT INTO outside_sources VALUES ($1, $2, $3)
                      ON CONFLICT (org, source) DO UPDATE SET offer = excluded.offer";
        tx.execute(sql!(upsert, org, source, &digest)).await?;
        let never_accepted = "DELETE FROM outside_tools WHERE org = $1 AND source = $2 AND accepted IS NULL";
        tx.execute(sql!(never_accepted, org, source)).await?;
        tx.execute(sql!("UPDATE outside_tools SET offered = NULL WHERE org = $1 AND source = $2", org, source)).await?;
        for tool in tools {
            let offered = serde_json_canonicalizer::to_string(tool).map_err(Problem::internal)?;
            let accepted = (trusts_first && last.is_none()).then(|| offered.clone());
            let upsert = "INSERT INTO outside_tools VALUES ($1, $2, $3, $4, $5)
                          ON CONFLICT (org, name) DO UPDATE SET offered = excluded.offered";
            tx.execute(sql!(upsert, org, &tool.name, source, offered, accepted)).await?;
        }
        let facts = [("source", source.into()), ("tools", tools.len().to_string()), ("digest", digest)];
        audit::note(&mut tx, self.context, "tools_offered", facts).await?;
        tx.commit().await
    }

    pub(crate) async fn forget(self, source: &str) -> Result<(), Problem> {
        let (org, mut tx) = (&self.context.org, self.database.begin().await?);
        tx.lock([format!("outside {org} {source}")]).await?;
        tx.execute(sql!("DELETE FROM outside_tools WHERE org = $1 AND source = $2", org, source)).await?;
        if tx.execute(sql!("DELETE FROM outside_sources WHERE org = $1 AND source = $2", org, source)).await? > 0 {
            audit::note(&mut tx, self.context, "tools_withdrawn", [("source", source.into())]).await?;
        }
        tx.commit().await
    }
}

fn pin(row: &Row) -> Result<Pin, Problem> {
    Ok(Pin {
        name: row.text("name")?,
        source: row.text("source")?,
        offered: row.text("offered")?,
        accepted: row.optional("accepted", Row::text)?,
    })
}
