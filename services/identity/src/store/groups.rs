//! Teams and workspaces. One that is removed keeps its row, so that what was shared with it goes to no namesake.

use kit::{
    params, sql,
    sql::{Json, Row, Statement},
};
use schemas::{
    ActorId, Audience, Code, Context, GroupId, OrgId, Problem,
    groups::{Group, GroupKind, ListGroups},
    page::Listing,
    people::Match,
};

use super::{Change, Directory, exact, folded};

/// A group's `audience` is its own ring, so its members are who sees it. `name` is in lower case.
pub(super) const MIGRATION: &str = "
CREATE TABLE circles (
    org TEXT NOT NULL, audience TEXT NOT NULL, kind TEXT NOT NULL, id TEXT NOT NULL, name TEXT NOT NULL,
    external_id TEXT, circle TEXT NOT NULL, ticket TEXT NOT NULL, removed BIGINT NOT NULL DEFAULT 0,
    PRIMARY KEY (org, audience));
CREATE TABLE members (org TEXT NOT NULL, audience TEXT NOT NULL, actor TEXT NOT NULL, PRIMARY KEY (org, audience, actor));
CREATE INDEX members_by_actor ON members (org, actor);";

const ROWS_PER_STATEMENT: usize = 256;

impl Directory<'_> {
    pub(crate) async fn group(self, kind: GroupKind, id: &GroupId) -> Result<Group, Problem> {
        let row = self.database.fetch_optional(select(self.context, kind, id)).await?;
        self.with_members(&row.ok_or_else(|| Problem::not_found(kind.into(), id))?).await
    }

    pub(crate) async fn groups(self, filter: &ListGroups) -> Result<Listing<Group>, Problem> {
        let from = |head| match (seen_by(head, self.context, filter.kind), &filter.matching) {
            (select, None) => select,
            (select, Some(Match::Id(id))) => select.and("AND id = ?", params![exact(id)]),
            (select, Some(Match::Name(name) | Match::Email(name))) => select.and("AND name = ?", params![folded(name)]),
            (select, Some(Match::ExternalId(id))) => select.and("AND external_id = ?", params![exact(id)]),
        };
        let Listing { items: rows, offset, total } = self.listing(from, &filter.window).await?;
        let mut items = Vec::new();
        for row in &rows {
            items.push(self.with_members(row).await?);
        }
        Ok(Listing { items, offset, total })
    }

    async fn with_members(self, row: &Row) -> Result<Group, Problem> {
        let group = row.json("circle")?;
        with_members(&self.database.fetch_all(members(&self.context.org, &group)).await?, group)
    }
}

impl Change<'_> {
    pub(crate) async fn group(&mut self, kind: GroupKind, id: &GroupId) -> Result<Group, Problem> {
        let row = self.tx.fetch_optional(select(self.context, kind, id)).await?;
        let group = row.ok_or_else(|| Problem::not_found(kind.into(), id))?.json("circle")?;
        with_members(&self.tx.fetch_all(members(&self.context.org, &group)).await?, group)
    }

    pub(crate) async fn group_with_ticket(&mut self, ticket: &str) -> Result<Option<GroupId>, Problem> {
        let select = sql!("SELECT id FROM circles WHERE org = $1 AND ticket = $2", &self.context.org, ticket);
        self.tx.fetch_optional(select).await?.map(|row| row.parse("id")).transpose()
    }

    pub(crate) async fn is_group_taken(&mut self, kind: GroupKind, id: &GroupId) -> Result<bool, Problem> {
        let audience = Audience::group(kind, id);
        self.exists(sql!("SELECT id FROM circles WHERE org = $1 AND audience = $2", &self.context.org, &audience)).await
    }

    pub(crate) async fn add_group(&mut self, group: &Group, ticket: &str) -> Result<(), Problem> {
        let insert =
            "INSERT INTO circles (org, audience, kind, id, name, circle, ticket) VALUES ($1, $2, $3, $4, '', '', $5)";
        self.tx
            .execute(sql!(insert, &self.context.org, &ring(group), group.kind.to_string(), &group.id, ticket))
            .await?;
        self.update_group(group).await
    }

    pub(crate) async fn update_group(&mut self, group: &Group) -> Result<(), Problem> {
        let (Group { kind, id, name, external_id, .. }, org) = (group, &self.context.org);
        let namesake =
            seen_by(sql!("SELECT id"), self.context, *kind).and("AND id <> ? AND name = ?", params![id, folded(name)]);
        if self.exists(namesake).await? {
            return Err(Problem::new(Code::NameTaken, format!("there is a {kind} named {name:?} already")));
        }
        let stored = Group { members: Vec::new(), ..group.clone() };
        let update = "UPDATE circles SET name = $1, external_id = $2, circle = $3 WHERE org = $4 AND audience = $5";
        self.tx
            .execute(sql!(update, folded(name), external_id.as_ref(), Json(&stored), org, &ring(group)))
            .await
            .map(drop)
    }

    pub(crate) async fn move_members(
        &mut self,
        group: &Group,
        joined: &[&ActorId],
        left: &[&ActorId],
    ) -> Result<(), Problem> {
        let (org, ring) = (&self.context.org, &ring(group));
        for people in joined.chunks(ROWS_PER_STATEMENT) {
            self.tx
                .execute(sql!("INSERT INTO members VALUES").rows(people.iter().map(|&id| params![org, ring, id])))
                .await?;
        }
        for people in left.chunks(ROWS_PER_STATEMENT) {
            let delete = sql!("DELETE FROM members WHERE org = $1 AND audience = $2 AND actor IN", org, ring);
            self.tx.execute(delete.rows([people.iter().map(|&id| id.into()).collect()])).await?;
        }
        Ok(())
    }

    pub(crate) async fn remove_group(&mut self, group: &Group) -> Result<(), Problem> {
        let (org, ring) = (&self.context.org, &ring(group));
        self.tx.execute(sql!("DELETE FROM members WHERE org = $1 AND audience = $2", org, ring)).await?;
        self.tx
            .execute(sql!("UPDATE circles SET removed = 1 WHERE org = $1 AND audience = $2", org, ring))
            .await
            .map(drop)
    }
}

fn ring(group: &Group) -> Audience {
    Audience::group(group.kind, &group.id)
}

fn seen_by(head: Statement, context: &Context, kind: GroupKind) -> Statement {
    let select =
        head.and("FROM circles WHERE org = ? AND kind = ? AND removed = 0", params![&context.org, kind.to_string()]);
    select.visible(context, &["audience"])
}

fn select(context: &Context, kind: GroupKind, id: &GroupId) -> Statement {
    seen_by(sql!("SELECT circle"), context, kind).and("AND audience = ?", params![&Audience::group(kind, id)])
}

fn members(org: &OrgId, group: &Group) -> Statement {
    sql!("SELECT actor FROM members WHERE org = $1 AND audience = $2", org, &ring(group))
}

fn with_members(rows: &[Row], mut group: Group) -> Result<Group, Problem> {
    group.members = rows.iter().map(|row| row.parse("actor")).collect::<Result<_, _>>()?;
    // Not in SQL, where the order depends on the database's locale.
    group.members.sort();
    Ok(group)
}
