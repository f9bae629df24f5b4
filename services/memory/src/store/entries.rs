//! What can be searched, and its full-text index.
//!
//! The index is plain tables, so both databases rank by the same BM25, and by one organisation's statistics alone.

use std::collections::{BTreeMap, HashMap};

use kit::{
    params, sql,
    sql::{Json, Row, Statement},
};
use schemas::{
    Digest, MemoryId, OrgId, Problem, SessionId, TaskId, Timestamp, knowledge::Passage, memory::PastTurn,
    perimeter::Labels,
};
use serde::{Deserialize, Serialize};

use super::{Change, Job, OrgStore, ROWS_PER_STATEMENT};
use crate::words;

/// A `shelf` holds entries that the same people see. Those of one `source` come and go together, and are not found
/// while `hidden` lists it. `model` is that of the entry's vector: empty until it has one, and null if it needs none.
/// A `term` is a hash of the organisation, the corpus and the word.
pub(super) const MIGRATION: &str = "
CREATE TABLE entries (
    id BIGINT PRIMARY KEY, org TEXT NOT NULL, corpus TEXT NOT NULL, shelf TEXT NOT NULL, source TEXT NOT NULL,
    name TEXT NOT NULL, length BIGINT NOT NULL, model TEXT, body TEXT NOT NULL);
CREATE INDEX entries_by_source ON entries (org, source, id);
CREATE INDEX entries_by_name ON entries (org, name);
CREATE INDEX entries_by_model ON entries (model, org, id) WHERE model IS NOT NULL;
CREATE TABLE postings (term BIGINT NOT NULL, entry BIGINT NOT NULL, times BIGINT NOT NULL);
CREATE INDEX postings_by_term ON postings (term, entry, times);
CREATE INDEX postings_by_entry ON postings (entry);
CREATE TABLE totals (
    org TEXT NOT NULL, corpus TEXT NOT NULL, entries BIGINT NOT NULL, length BIGINT NOT NULL, PRIMARY KEY (org, corpus));
CREATE TABLE hidden (source TEXT PRIMARY KEY, org TEXT NOT NULL, document TEXT NOT NULL, retired BIGINT NOT NULL);
CREATE TABLE erased_sessions (org TEXT NOT NULL, id TEXT NOT NULL, erased_at BIGINT NOT NULL, PRIMARY KEY (org, id))";

pub(super) const IS_SHOWN: &str = "AND NOT EXISTS (SELECT 1 FROM hidden h WHERE h.source = e.source)";
/// BM25 with k1 = 1.2 and b = 0.75, in thousandths. A term's weight comes before it.
const SATURATION: &str = "* p.times * 2200 / (p.times * 1000 + 300 + 900 * e.length / ?)";
const REMOVED_AT_ONCE: usize = 128;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Corpus {
    Memories,
    Passages,
    Turns,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Body {
    Memory { id: MemoryId, text: String, labels: Labels },
    Passage(Passage),
    Turn(PastTurn),
}

impl Body {
    pub(crate) fn text(&self) -> String {
        match self {
            Self::Memory { text, .. } => text.clone(),
            Self::Passage(Passage { extract, .. }) => format!("{}\n{}", extract.headings.join(" / "), extract.text),
            Self::Turn(turn) => format!("{}\n{}", turn.prompt, turn.answer),
        }
    }

    fn corpus_and_name(&self) -> (Corpus, &str) {
        match self {
            Self::Memory { id, .. } => (Corpus::Memories, id.as_str()),
            Self::Passage(passage) => (Corpus::Passages, passage.id.as_str()),
            Self::Turn(turn) => (Corpus::Turns, turn.task_id.as_str()),
        }
    }
}

/// A body with its terms, which are counted before a transaction begins.
pub(crate) struct Entry {
    shelf: String,
    source: String,
    body: Body,
    terms: HashMap<String, i64>,
}

impl Entry {
    pub(crate) fn new(shelf: String, source: &str, body: Body) -> Self {
        let file = if let Body::Passage(passage) = &body { passage.document.rsplit('/').next() } else { None };
        let mut terms = HashMap::new();
        for term in words::terms(&format!("{} {}", file.unwrap_or_default(), body.text())) {
            *terms.entry(term).or_default() += 1;
        }
        Self { shelf, source: source.into(), body, terms }
    }
}

fn term_key(org: &OrgId, corpus: Corpus, term: &str) -> i64 {
    let digest = Digest::of(format!("{org} {corpus} {term}"));
    digest.as_bytes().iter().take(8).fold(0, |key, &byte| key << 8 | i64::from(byte))
}

/// `None` stands for every shelf.
fn on_shelves(select: Statement, shelves: Option<&[String]>) -> Statement {
    let select = select.and(IS_SHOWN, params![]);
    if let Some(shelves) = shelves { select.among("AND e.shelf", shelves) } else { select }
}

impl OrgStore<'_> {
    /// The best entries by BM25.
    pub(crate) async fn matching(
        self,
        corpus: Corpus,
        shelves: Option<&[String]>,
        terms: &[String],
        limit: usize,
    ) -> Result<Vec<i64>, Problem> {
        let (database, keys) = (&self.store.database, terms.iter().map(|term| term_key(self.org, corpus, term)));
        let totals =
            sql!("SELECT * FROM totals WHERE org = $1 AND corpus = $2 AND entries > 0", self.org, corpus.to_string());
        let Some(totals) = database.fetch_optional(totals).await? else { return Ok(Vec::new()) };
        let (entries, length): (i64, i64) = (totals.integer("entries")?, totals.integer("length")?);
        let spread =
            sql!("SELECT term, count(*) AS n FROM postings").among("WHERE term", keys).and("GROUP BY term", params![]);
        let spread = database.fetch_all(spread).await?;
        if spread.is_empty() {
            return Ok(Vec::new());
        }

        let (mut select, mut known) = (sql!("SELECT p.entry, CAST(sum(CASE p.term"), Vec::new());
        for row in spread {
            let (key, having): (i64, i64) = (row.integer("term")?, row.integer("n")?);
            let rarity = (((entries - having).max(0) as f64 + 0.5) / (having as f64 + 0.5)).ln_1p();
            select = select.and("WHEN ? THEN ?", params![key, (rarity * 1e6) as i64]);
            known.push(key);
        }
        // `CROSS JOIN` makes SQLite start from the postings.
        let select = (select.and("END", params![]).and(SATURATION, params![(length / entries).max(1)]))
            .and(
                ") AS BIGINT) AS score FROM postings p CROSS JOIN entries e WHERE e.id = p.entry AND e.org = ?",
                params![self.org],
            )
            .among("AND p.term", known);
        let select = on_shelves(select, shelves)
            .and("GROUP BY p.entry ORDER BY score DESC, p.entry DESC LIMIT ?", params![limit]);
        database.fetch_all(select).await?.iter().map(|row| row.integer("entry")).collect()
    }

    /// Those that are still on the shelves. An index may lag behind the rows.
    pub(crate) async fn entries(
        self,
        shelves: Option<&[String]>,
        ids: Vec<i64>,
    ) -> Result<HashMap<i64, Body>, Problem> {
        // The expression keeps SQLite from reading all of an organisation's entries through an index.
        let select = sql!("SELECT id, body FROM entries e WHERE org || '' = $1", self.org).among("AND id", ids);
        let rows = self.store.database.fetch_all(on_shelves(select, shelves)).await?;
        rows.iter().map(|row| Ok((row.integer("id")?, row.json("body")?))).collect()
    }

    pub(crate) async fn turn(self, task: &TaskId) -> Result<Option<PastTurn>, Problem> {
        let select = sql!("SELECT body FROM entries WHERE org = $1 AND name = $2 AND corpus = 'turns'", self.org, task);
        Ok(if let Some(Body::Turn(turn)) = self.store.bodies(select).await?.pop() { Some(turn) } else { None })
    }
}

impl Change<'_> {
    pub(crate) async fn add_entries(&mut self, entries: &[Entry]) -> Result<(), Problem> {
        let (mut rows, mut postings, mut totals) = (Vec::new(), Vec::new(), BTreeMap::new());
        for (Entry { shelf, source, body, terms }, id) in entries.iter().zip(self.numbers(entries.len()).await?) {
            let ((corpus, name), length) = (body.corpus_and_name(), terms.values().sum::<i64>());
            let model = (corpus != Corpus::Turns).then_some("");
            rows.push(params![id, self.org, corpus.to_string(), shelf, source, name, length, model, Json(body)]);
            postings.extend(terms.iter().map(|(term, &times)| params![term_key(self.org, corpus, term), id, times]));
            let (count, sum) = totals.entry(corpus).or_insert((0, 0));
            (*count, *sum) = (*count + 1, *sum + length);
        }
        for (insert, rows) in [("INSERT INTO entries VALUES", rows), ("INSERT INTO postings VALUES", postings)] {
            for rows in rows.chunks(ROWS_PER_STATEMENT) {
                self.run(sql!(insert).rows(rows.to_vec())).await?;
            }
        }
        for (corpus, (count, length)) in totals {
            self.add_to_totals(&corpus.to_string(), count, length).await?;
            if corpus == Corpus::Memories {
                self.queue(&Job::Embed).await?;
            }
        }
        Ok(())
    }

    async fn add_to_totals(&mut self, corpus: &str, entries: i64, length: i64) -> Result<(), Problem> {
        let upsert = "INSERT INTO totals VALUES ($1, $2, $3, $4) ON CONFLICT (org, corpus)
                      DO UPDATE SET entries = totals.entries + excluded.entries, length = totals.length + excluded.length";
        self.run(sql!(upsert, self.org, corpus, entries, length)).await
    }

    /// Erases some of a source's entries from every index, and returns whether that was the last of them.
    pub(crate) async fn remove_entries(&mut self, source: &str) -> Result<bool, Problem> {
        let select = "SELECT id, corpus, shelf, length, model FROM entries WHERE org = $1 AND source = $2 LIMIT $3";
        let rows = self.tx.fetch_all(sql!(select, self.org, source, REMOVED_AT_ONCE)).await?;
        let Some(first) = rows.first() else { return Ok(true) };
        let (mut ids, mut embedded, mut length) = (Vec::<i64>::new(), Vec::new(), 0);
        for row in &rows {
            ids.push(row.integer("id")?);
            length += row.integer::<i64>("length")?;
            if row.optional("model", Row::text)?.is_some_and(|model| !model.is_empty()) {
                embedded.push((row.integer("id")?, row.text("shelf")?, None));
            }
        }
        self.add_to_totals(&first.text("corpus")?, -(ids.len() as i64), -length).await?;
        self.run(sql!("DELETE FROM postings").among("WHERE entry", ids.clone())).await?;
        self.run(sql!("DELETE FROM entries").among("WHERE id", ids)).await?;
        self.write_vectors("", embedded).await?;
        Ok(rows.len() < REMOVED_AT_ONCE)
    }

    /// Leaves out the turns that are known already, and those whose sessions have been erased since.
    pub(crate) async fn keep_new(&mut self, entries: &mut Vec<Entry>) -> Result<(), Problem> {
        let names = entries.iter().map(|entry| entry.body.corpus_and_name().1);
        let known =
            sql!("SELECT name FROM entries WHERE org = $1 AND corpus = 'turns'", self.org).among("AND name", names);
        let erased = sql!("SELECT id, erased_at FROM erased_sessions WHERE org = $1", self.org);
        let erased = erased.among("AND id", entries.iter().map(|entry| &entry.source));
        for row in self.tx.fetch_all(known).await? {
            let name = row.text("name")?;
            entries.retain(|entry| entry.body.corpus_and_name().1 != name);
        }
        for row in self.tx.fetch_all(erased).await? {
            let (session, at) = (row.text("id")?, row.time("erased_at")?);
            entries.retain(|entry| entry.source != session || entry.turn().is_some_and(|turn| turn.ended_at > at));
        }
        Ok(())
    }

    pub(crate) async fn has_turn(&mut self, task: &TaskId) -> Result<bool, Problem> {
        Ok(self
            .tx
            .fetch_optional(sql!("SELECT id FROM entries WHERE org = $1 AND name = $2", self.org, task))
            .await?
            .is_some())
    }

    pub(crate) async fn erase_turns(&mut self, session: &SessionId) -> Result<(), Problem> {
        while !self.remove_entries(session.as_str()).await? {}
        let upsert = "INSERT INTO erased_sessions VALUES ($1, $2, $3)
                      ON CONFLICT (org, id) DO UPDATE SET erased_at = excluded.erased_at";
        self.run(sql!(upsert, self.org, session, Timestamp::now())).await
    }
}

impl Entry {
    pub(crate) fn turn(&self) -> Option<&PastTurn> {
        if let Body::Turn(turn) = &self.body { Some(turn) } else { None }
    }
}
