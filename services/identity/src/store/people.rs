//! People and service accounts. One that is removed keeps its row, so that its id is never another's.

use kit::{
    params, sql,
    sql::{Json, Param, Row, Statement},
};
use schemas::{
    ActorId, Code, Digest, OrgId, Problem,
    page::Listing,
    people::{ListPeople, Match, Person},
};

use super::{Change, Directory, exact, folded};

/// `login` and `email` are in lower case. `subject` is the digest of a provider's issuer and its name for the person.
pub(super) const MIGRATION: &str = "
CREATE TABLE people (
    org TEXT NOT NULL, id TEXT NOT NULL, person TEXT NOT NULL, login TEXT NOT NULL, email TEXT, external_id TEXT,
    in_directory BIGINT NOT NULL, ticket TEXT, subject TEXT, removed BIGINT NOT NULL DEFAULT 0,
    PRIMARY KEY (org, id));
CREATE INDEX people_by_login ON people (org, login);
CREATE INDEX people_by_email ON people (org, email);
CREATE INDEX people_by_external_id ON people (org, external_id);
CREATE INDEX people_by_subject ON people (org, subject);
CREATE INDEX people_by_ticket ON people (org, ticket);";

impl Directory<'_> {
    pub(crate) async fn person(self, id: &ActorId) -> Result<Person, Problem> {
        self.find_person(id).await?.ok_or_else(|| Problem::not_found("person", id))
    }

    pub(crate) async fn find_person(self, id: &ActorId) -> Result<Option<Person>, Problem> {
        self.first(select(&self.context.org).and("AND id = ?", params![id])).await
    }

    /// Even one who was removed, so that signing in does not bring them back. A directory or an admin can.
    pub(crate) async fn person_with_subject(self, subject: &Digest) -> Result<Option<Person>, Problem> {
        let select = "SELECT * FROM people WHERE org = $1 AND subject = $2 ORDER BY removed LIMIT 1";
        self.first(sql!(select, &self.context.org, subject)).await
    }

    /// Someone whom an admin or a directory added, and who has yet to sign in with a provider. One who was removed is
    /// found last.
    pub(crate) async fn unlinked_person(
        self,
        external_id: &str,
        email: Option<&str>,
    ) -> Result<Option<Person>, Problem> {
        let select = "SELECT * FROM people WHERE org = $1 AND in_directory = 1 AND subject IS NULL
                      AND (external_id = $2 OR email = $3 OR login = $3) ORDER BY removed, id LIMIT 1";
        self.first(sql!(select, &self.context.org, exact(external_id), email.map(folded))).await
    }

    pub(crate) async fn people(self, filter: &ListPeople) -> Result<Listing<Person>, Problem> {
        let from = |head: Statement| {
            let select = head.and("FROM people WHERE org = ? AND removed = 0", params![&self.context.org]);
            let select = select.and("AND in_directory >= ?", params![filter.only_people]);
            match &filter.matching {
                None => select,
                Some(Match::Id(id)) => select.and("AND id = ?", params![exact(id)]),
                Some(Match::Name(name)) => select.and("AND login = ?", params![folded(name)]),
                Some(Match::Email(email)) => select.and("AND email = ?", params![folded(email)]),
                Some(Match::ExternalId(id)) => select.and("AND external_id = ?", params![exact(id)]),
            }
        };
        let Listing { items, offset, total } = self.listing(from, &filter.window).await?;
        Ok(Listing { items: self.with_groups(&items).await?, offset, total })
    }

    async fn first(self, select: Statement) -> Result<Option<Person>, Problem> {
        Ok(self.with_groups(&self.database.fetch_all(select).await?).await?.pop())
    }

    /// With those of their groups that the caller sees.
    async fn with_groups(self, rows: &[Row]) -> Result<Vec<Person>, Problem> {
        let mut people: Vec<Person> = rows.iter().map(|row| row.json("person")).collect::<Result<_, _>>()?;
        if people.is_empty() {
            return Ok(people);
        }
        let select = sql!("SELECT actor, audience FROM members WHERE org = $1 AND actor IN", &self.context.org);
        let select = select.rows([people.iter().map(|person| (&person.id).into()).collect()]);
        for row in self
            .database
            .fetch_all(select.visible(self.context, &["audience"]).and("ORDER BY audience", params![]))
            .await?
        {
            let actor: ActorId = row.parse("actor")?;
            if let Some(person) = people.iter_mut().find(|person| person.id == actor) {
                person.groups.push(row.parse("audience")?);
            }
        }
        Ok(people)
    }
}

impl Change<'_> {
    /// Without their groups, as are the next two.
    pub(crate) async fn find_person(&mut self, id: &ActorId) -> Result<Option<Person>, Problem> {
        let row = self.tx.fetch_optional(select(&self.context.org).and("AND id = ?", params![id])).await?;
        row.map(|row| row.json("person")).transpose()
    }

    pub(crate) async fn person(&mut self, id: &ActorId) -> Result<Person, Problem> {
        self.find_person(id).await?.ok_or_else(|| Problem::not_found("person", id))
    }

    /// One whom a request's `field` names.
    pub(crate) async fn named_person(&mut self, field: &str, id: &ActorId) -> Result<Person, Problem> {
        self.find_person(id).await?.ok_or_else(|| Problem::invalid(format!("`{field}`: there is no person {id}")))
    }

    pub(crate) async fn person_with_ticket(&mut self, ticket: &str) -> Result<Option<ActorId>, Problem> {
        self.actor(select(&self.context.org).and("AND ticket = ?", params![ticket])).await
    }

    pub(crate) async fn actor_with_subject(&mut self, subject: &Digest) -> Result<Option<ActorId>, Problem> {
        self.actor(select(&self.context.org).and("AND subject = ?", params![subject])).await
    }

    pub(crate) async fn is_actor_taken(&mut self, id: &ActorId) -> Result<bool, Problem> {
        let select = sql!("SELECT id FROM people WHERE org = $1 AND id = $2", &self.context.org, id);
        Ok(*id == ActorId::system() || self.exists(select).await?)
    }

    pub(crate) async fn require_unique(&mut self, person: &Person) -> Result<(), Problem> {
        let (login, email) = names(person);
        let same = params![&person.id, login, email];
        match self.actor(select(&self.context.org).and("AND id <> ? AND (login = ? OR email = ?)", same)).await? {
            Some(other) => Err(Problem::new(Code::NameTaken, format!("{other} has that user name or email address"))),
            None => Ok(()),
        }
    }

    pub(crate) async fn add_person(&mut self, person: &Person, ticket: Option<&str>) -> Result<(), Problem> {
        let in_directory = !person.is_service && !person.id.is_built_in();
        let row = [params![&self.context.org, &person.id], columns(person), params![in_directory, ticket]].concat();
        let insert =
            sql!("INSERT INTO people (org, id, person, login, email, external_id, in_directory, ticket) VALUES");
        self.tx.execute(insert.rows([row]).and("ON CONFLICT DO NOTHING", params![])).await.map(drop)
    }

    pub(crate) async fn update_person(&mut self, person: &Person) -> Result<(), Problem> {
        let update =
            sql!("UPDATE people").and("SET person = ?, login = ?, email = ?, external_id = ?", columns(person));
        self.tx.execute(update.and("WHERE org = ? AND id = ?", params![&self.context.org, &person.id])).await.map(drop)
    }

    /// False if they were linked already.
    pub(crate) async fn link(&mut self, id: &ActorId, subject: &Digest) -> Result<bool, Problem> {
        let update = "UPDATE people SET subject = $1 WHERE org = $2 AND id = $3 AND subject IS NULL";
        Ok(self.tx.execute(sql!(update, subject, &self.context.org, id)).await? > 0)
    }

    pub(crate) async fn remove_person(&mut self, id: &ActorId) -> Result<(), Problem> {
        self.tx.execute(sql!("DELETE FROM members WHERE org = $1 AND actor = $2", &self.context.org, id)).await?;
        self.tx
            .execute(sql!("UPDATE people SET removed = 1 WHERE org = $1 AND id = $2", &self.context.org, id))
            .await
            .map(drop)
    }

    async fn actor(&mut self, select: Statement) -> Result<Option<ActorId>, Problem> {
        self.tx.fetch_optional(select).await?.map(|row| row.parse("id")).transpose()
    }
}

fn select(org: &OrgId) -> Statement {
    sql!("SELECT * FROM people WHERE org = $1 AND removed = 0", org)
}

fn names(person: &Person) -> (String, Option<String>) {
    (folded(person.login()), person.email.as_deref().map(folded))
}

fn columns(person: &Person) -> Vec<Param> {
    let (login, email) = names(person);
    params![Json(person), login, email, person.external_id.as_ref()]
}
