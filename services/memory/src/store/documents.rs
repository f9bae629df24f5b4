//! Collections, their documents, and the files that wait to be read.
//!
//! A document's passages are the entries of one *edition*. A new edition is written while `hidden` lists it, and one
//! small transaction then shows it and retires the old one, however large they are.

use base64::{Engine, prelude::BASE64_STANDARD};
use kit::{
    params, sql,
    sql::{Json, Statement},
};
use schemas::{
    Audience, CollectionId, Digest, DocumentId, OrgId, Page, PageRequest, PassageId, Problem, Timestamp,
    knowledge::{Collection, Document, DocumentOrigin, ListDocuments, Passage},
    page::PAGE_SIZE,
};
use serde::{Deserialize, Serialize};

use super::{Body, Change, Job, OrgStore, Store, entries::IS_SHOWN};

/// `access` is a document's own list, if it has one. A file's pieces are in Base64.
pub(super) const MIGRATION: &str = "
CREATE TABLE collections (org TEXT NOT NULL, id TEXT NOT NULL, body TEXT NOT NULL, PRIMARY KEY (org, id));
CREATE TABLE documents (
    org TEXT NOT NULL, id TEXT NOT NULL, collection TEXT NOT NULL, name TEXT NOT NULL, origin TEXT NOT NULL,
    status TEXT NOT NULL, access TEXT, file TEXT, body TEXT NOT NULL, PRIMARY KEY (org, id));
CREATE INDEX documents_by_name ON documents (org, collection, name);
CREATE INDEX documents_apart ON documents (org, collection, access) WHERE access IS NOT NULL;
CREATE TABLE files (
    id TEXT NOT NULL, place BIGINT NOT NULL, created_at BIGINT NOT NULL, piece TEXT NOT NULL, PRIMARY KEY (id, place))";

const PIECE_BYTES: usize = 1 << 20;

/// A document, with what only this service knows of it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Stored {
    pub(crate) document: Document,
    /// Names the latest request to read it, and the file that came with that.
    pub(crate) request: String,
    pub(crate) edition: Option<String>,
}

/// The documents of a collection that have one access list share a shelf.
pub(crate) fn shelf_of(collection: &CollectionId, access: &[Audience]) -> String {
    if access.is_empty() {
        format!("collection/{collection}")
    } else {
        format!("collection/{collection}/{:.16}", Digest::of_json(&access))
    }
}

fn stored(org: &OrgId, id: &DocumentId) -> Statement {
    sql!("SELECT body FROM documents WHERE org = $1 AND id = $2", org, id)
}

fn collection(org: &OrgId, id: &CollectionId) -> Statement {
    sql!("SELECT body FROM collections WHERE org = $1 AND id = $2", org, id)
}

fn passage(body: Body) -> Option<Passage> {
    if let Body::Passage(passage) = body { Some(passage) } else { None }
}

impl Store {
    /// A piece at a time, so that no other write waits long. The file counts once a document names it.
    pub(crate) async fn put_file(&self, id: &str, content: &[u8]) -> Result<(), Problem> {
        for (place, piece) in content.chunks(PIECE_BYTES).enumerate() {
            let row = params![id, place, Timestamp::now(), BASE64_STANDARD.encode(piece)];
            self.database.execute(sql!("INSERT INTO files VALUES").rows([row])).await?;
        }
        Ok(())
    }

    pub(crate) async fn file(&self, id: &str) -> Result<Vec<u8>, Problem> {
        let mut content = Vec::new();
        for place in 0_usize.. {
            let select = sql!("SELECT piece FROM files WHERE id = $1 AND place = $2", id, place);
            let Some(row) = self.database.fetch_optional(select).await? else { break };
            BASE64_STANDARD.decode_vec(row.text("piece")?, &mut content).map_err(Problem::internal)?;
        }
        Ok(content)
    }

    /// Those that an interrupted upload left.
    pub(crate) async fn remove_stray_files(&self, before: Timestamp) -> Result<(), Problem> {
        let stray =
            "DELETE FROM files WHERE created_at < $1 AND id NOT IN (SELECT file FROM documents WHERE file IS NOT NULL)";
        self.database.execute(sql!(stray, before)).await.map(drop)
    }

    /// Erases some of one retired edition, and returns whether there was one.
    pub(crate) async fn sweep(&self) -> Result<bool, Problem> {
        let retired = sql!("SELECT org, source FROM hidden WHERE retired = 1 LIMIT 1");
        let Some(row) = self.database.fetch_optional(retired).await? else { return Ok(false) };
        let (org, edition) = (row.parse("org")?, row.text("source")?);
        let mut change = self.of(&org).change().await?;
        if change.remove_entries(&edition).await? {
            change.run(sql!("DELETE FROM hidden WHERE source = $1", edition)).await?;
        }
        change.commit().await.map(|()| true)
    }
}

impl OrgStore<'_> {
    pub(crate) async fn collections(self) -> Result<Vec<Collection>, Problem> {
        self.store.bodies(sql!("SELECT body FROM collections WHERE org = $1 ORDER BY id", self.org)).await
    }

    pub(crate) async fn collection(self, id: &CollectionId) -> Result<Option<Collection>, Problem> {
        Ok(self.store.bodies(collection(self.org, id)).await?.pop())
    }

    /// The access lists that documents have of their own.
    pub(crate) async fn narrowings(self) -> Result<Vec<(CollectionId, Vec<Audience>)>, Problem> {
        let select =
            sql!("SELECT DISTINCT collection, access FROM documents WHERE org = $1 AND access IS NOT NULL", self.org);
        self.store
            .database
            .fetch_all(select)
            .await?
            .iter()
            .map(|row| Ok((row.parse("collection")?, row.json("access")?)))
            .collect()
    }

    pub(crate) async fn document(self, id: &DocumentId) -> Result<Option<Stored>, Problem> {
        Ok(self.store.bodies(stored(self.org, id)).await?.pop())
    }

    /// Those with no access list of their own, or with one of `open`.
    pub(crate) async fn documents(
        self,
        filter: &ListDocuments,
        open: &[Vec<Audience>],
    ) -> Result<Page<Document>, Problem> {
        let offset = filter.page.window()?.offset;
        let select =
            sql!("SELECT body FROM documents WHERE org = $1 AND collection = $2", self.org, &filter.collection);
        let mut select = select.among("AND (access IS NULL OR access", open.iter().map(Json)).and(")", params![]);
        if let Some(status) = filter.status {
            select = select.and("AND status = ?", params![status.to_string()]);
        }
        let found: Vec<Stored> =
            self.store.bodies(select.and("ORDER BY name LIMIT ? OFFSET ?", params![PAGE_SIZE + 1, offset])).await?;
        let next = (found.len() > PAGE_SIZE).then(|| (offset + PAGE_SIZE as u64).to_string());
        Ok(Page { items: found.into_iter().take(PAGE_SIZE).map(|stored| stored.document).collect(), next })
    }

    pub(crate) async fn document_ids(
        self,
        collection: &CollectionId,
        origin: DocumentOrigin,
    ) -> Result<Vec<DocumentId>, Problem> {
        let select = "SELECT id FROM documents WHERE org = $1 AND collection = $2 AND origin = $3";
        self.store
            .database
            .fetch_all(sql!(select, self.org, collection, origin.to_string()))
            .await?
            .iter()
            .map(|row| row.parse("id"))
            .collect()
    }

    pub(crate) async fn passages(self, edition: &str, page: &PageRequest) -> Result<Page<Passage>, Problem> {
        let select = "SELECT id, body FROM entries WHERE org = $1 AND source = $2 AND id > $3 ORDER BY id LIMIT $4";
        let rows = self
            .store
            .database
            .fetch_all(sql!(select, self.org, edition, page.number()?.unwrap_or(0), PAGE_SIZE + 1))
            .await?;
        let last = rows
            .get(PAGE_SIZE - 1)
            .filter(|_| rows.len() > PAGE_SIZE)
            .map(|row| row.integer::<i64>("id"))
            .transpose()?;
        let bodies = rows.iter().take(PAGE_SIZE).map(|row| row.json("body")).collect::<Result<Vec<_>, _>>()?;
        Ok(Page { items: bodies.into_iter().filter_map(passage).collect(), next: last.map(|id| id.to_string()) })
    }

    pub(crate) async fn passage(self, id: &PassageId) -> Result<Option<Passage>, Problem> {
        let select =
            sql!("SELECT body FROM entries e WHERE org = $1 AND name = $2", self.org, id).and(IS_SHOWN, params![]);
        Ok(self.store.bodies(select).await?.into_iter().find_map(passage))
    }
}

impl Change<'_> {
    pub(crate) async fn collection(&mut self, id: &CollectionId) -> Result<Option<Collection>, Problem> {
        Ok(self.bodies(collection(self.org, id)).await?.pop())
    }

    pub(crate) async fn save_collection(&mut self, collection: &Collection) -> Result<(), Problem> {
        let upsert =
            "INSERT INTO collections VALUES ($1, $2, $3) ON CONFLICT (org, id) DO UPDATE SET body = excluded.body";
        self.run(sql!(upsert, self.org, &collection.id, Json(collection))).await
    }

    /// Removes some of its documents or, once it has none, the collection. Returns whether it has gone.
    pub(crate) async fn remove_collection(&mut self, id: &CollectionId) -> Result<bool, Problem> {
        let some = sql!("SELECT body FROM documents WHERE org = $1 AND collection = $2 LIMIT 100", self.org, id);
        let documents: Vec<Stored> = self.bodies(some).await?;
        for stored in &documents {
            self.remove_document(stored).await?;
        }
        if documents.is_empty() {
            self.run(sql!("DELETE FROM collections WHERE org = $1 AND id = $2", self.org, id)).await?;
        }
        Ok(documents.is_empty())
    }

    pub(crate) async fn document(&mut self, id: &DocumentId) -> Result<Option<Stored>, Problem> {
        Ok(self.bodies(stored(self.org, id)).await?.pop())
    }

    pub(crate) async fn save_document(&mut self, stored: &Stored) -> Result<(), Problem> {
        let Document { id, collection, name, origin, status, access, .. } = &stored.document;
        let access =
            (!access.is_empty()).then(|| serde_json::to_string(access)).transpose().map_err(Problem::internal)?;
        let row = params![
            self.org,
            id,
            collection,
            name,
            origin.to_string(),
            status.to_string(),
            access,
            &stored.request,
            Json(stored)
        ];
        let replace = "ON CONFLICT (org, id) DO UPDATE SET origin = excluded.origin, status = excluded.status,
                       access = excluded.access, file = excluded.file, body = excluded.body";
        self.run(sql!("INSERT INTO documents VALUES").rows([row]).and(replace, params![])).await
    }

    pub(crate) async fn remove_document(&mut self, stored: &Stored) -> Result<(), Problem> {
        self.end_request(stored).await?;
        self.retire(stored).await?;
        self.run(sql!("DELETE FROM documents WHERE org = $1 AND id = $2", self.org, &stored.document.id)).await
    }

    /// Erases the request's file, and retires any edition that was being written from it.
    pub(crate) async fn end_request(&mut self, stored: &Stored) -> Result<(), Problem> {
        self.run(sql!("DELETE FROM files WHERE id = $1", &stored.request)).await?;
        self.abandon_drafts(&stored.document.id).await
    }

    async fn abandon_drafts(&mut self, document: &DocumentId) -> Result<(), Problem> {
        let retire =
            sql!("UPDATE hidden SET retired = 1 WHERE org = $1 AND document = $2 AND retired = 0", self.org, document);
        if self.tx.execute(retire).await? > 0 { self.queue(&Job::Sweep).await } else { Ok(()) }
    }

    /// Hides the document's passages at once, and has them erased.
    pub(crate) async fn retire(&mut self, stored: &Stored) -> Result<(), Problem> {
        let Some(edition) = &stored.edition else { return Ok(()) };
        self.run(sql!("INSERT INTO hidden VALUES ($1, $2, $3, 1)", edition, self.org, &stored.document.id)).await?;
        self.queue(&Job::Sweep).await
    }

    /// Fences off whoever was writing another.
    pub(crate) async fn begin_draft(&mut self, document: &DocumentId, edition: &str) -> Result<(), Problem> {
        self.abandon_drafts(document).await?;
        self.run(sql!("INSERT INTO hidden VALUES ($1, $2, $3, 0)", edition, self.org, document)).await
    }

    pub(crate) async fn is_drafting(&mut self, edition: &str) -> Result<bool, Problem> {
        Ok(self
            .tx
            .fetch_optional(sql!("SELECT source FROM hidden WHERE source = $1 AND retired = 0", edition))
            .await?
            .is_some())
    }

    /// False if the draft has been abandoned.
    pub(crate) async fn show_draft(&mut self, edition: &str) -> Result<bool, Problem> {
        self.queue(&Job::Embed).await?;
        Ok(self.tx.execute(sql!("DELETE FROM hidden WHERE source = $1 AND retired = 0", edition)).await? > 0)
    }
}
