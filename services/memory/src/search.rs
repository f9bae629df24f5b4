//! Hybrid search: BM25 and vectors, each over the caller's shelves alone, fused by reciprocal rank.

use std::{collections::HashMap, time::Duration};

use schemas::{
    Code, Context, Problem,
    memory::{Found, Scored, SearchQuery},
};
use tokio::time::timeout;

use crate::{
    Keeper, embedder,
    index::Probe,
    store::{Body, Corpus},
    words,
};

pub(crate) const MAX_QUERY_BYTES: usize = 2000;
/// How many each ranking gives.
const DEPTH: usize = 50;
const FUSION_K: f64 = 60.0;

/// How readily an entry counts as a match.
#[derive(Clone, Copy)]
pub(crate) struct Bar {
    least_cosine: f32,
    terms: fn(&str) -> Vec<String>,
    /// For the vectors. Past it, the search goes by words.
    patience: Duration,
}

impl Bar {
    /// Someone has asked, and will judge the results.
    pub(crate) const ASKED: Self =
        Self { least_cosine: 0.1, terms: words::query_terms, patience: Duration::from_secs(20) };
    /// A task waits, and no one has asked.
    pub(crate) const UNASKED: Self =
        Self { least_cosine: 0.25, terms: words::telling_terms, patience: Duration::from_secs(3) };
}

pub(crate) struct Hit {
    pub(crate) body: Body,
    pub(crate) score: f64,
    pub(crate) cosine: Option<f32>,
}

#[derive(Default)]
pub(crate) struct Hits {
    pub(crate) best: Vec<Hit>,
    pub(crate) notice: Option<String>,
}

impl Hits {
    pub(crate) fn found<T>(self, mut item: impl FnMut(Body) -> Option<T>) -> Found<T> {
        let items = self.best.into_iter().filter_map(|hit| Some(Scored { item: item(hit.body)?, score: hit.score }));
        Found { items: items.collect(), next: None, notice: self.notice }
    }
}

impl Keeper {
    /// `None` stands for every shelf, which only conversations have a use for. They have no vectors.
    pub(crate) async fn search(
        &self,
        context: &Context,
        corpus: Corpus,
        shelves: Option<&[String]>,
        query: &SearchQuery,
        bar: Bar,
    ) -> Result<Hits, Problem> {
        let (store, limit) = (self.store.of(&context.org), checked_limit(query)?);
        if shelves.is_some_and(<[_]>::is_empty) {
            return Ok(Hits::default());
        }
        let by_meaning = async {
            match shelves.filter(|_| corpus != Corpus::Turns) {
                Some(shelves) => self.nearest(context, shelves, query, bar).await,
                None => (Vec::new(), None),
            }
        };
        let terms = (bar.terms)(&query.text);
        let (by_words, (near, notice)) = tokio::join!(store.matching(corpus, shelves, &terms, DEPTH), by_meaning);
        let mut rankings = [by_words?, near.iter().map(|&(entry, _)| entry).collect()];
        let mut bodies = store.entries(shelves, rankings.concat()).await?;
        rankings.iter_mut().for_each(|ranking| ranking.retain(|entry| bodies.contains_key(entry)));
        let cosines: HashMap<_, _> = near.into_iter().collect();
        let hit =
            |(entry, score)| Some(Hit { body: bodies.remove(&entry)?, score, cosine: cosines.get(&entry).copied() });
        Ok(Hits { best: fused(&rankings).into_iter().filter_map(hit).take(limit).collect(), notice })
    }

    /// It never fails: a notice says what was missed.
    async fn nearest(
        &self,
        context: &Context,
        shelves: &[String],
        query: &SearchQuery,
        bar: Bar,
    ) -> (Vec<(i64, f32)>, Option<String>) {
        let Some(model) = self.embedder.name() else { return (Vec::new(), Some(embedder::MISSING.into())) };
        let work = async {
            let vector =
                self.embedder.embed(context, vec![query.text.clone()], &query.labels).await?.pop().unwrap_or_default();
            let mut near = self
                .indexes
                .vectors
                .nearest(&context.org, shelves, &Probe { model: model.into(), vector }, DEPTH)
                .await?;
            near.retain(|&(_, cosine)| cosine >= bar.least_cosine);
            let is_behind = !self.store.of(&context.org).unembedded(model, None, 1).await?.is_empty();
            Ok((
                near,
                is_behind.then(|| "Some entries still wait for their vectors, and are found by words alone.".into()),
            ))
        };
        let cause = match timeout(bar.patience, work).await {
            Ok(Ok(found)) => return found,
            Ok(Err(Problem { detail, .. })) => detail,
            Err(_) => "the vectors took too long".into(),
        };
        (Vec::new(), Some(format!("Search went by words alone: {cause}.")))
    }
}

fn checked_limit(query: &SearchQuery) -> Result<usize, Problem> {
    match (query.text.trim().len(), query.limit.unwrap_or(10)) {
        (0, _) => Err(Problem::invalid("the query is empty")),
        (size, _) if size > MAX_QUERY_BYTES => {
            Err(Problem::new(Code::TooLarge, format!("a query takes at most {MAX_QUERY_BYTES} bytes")))
        }
        (_, limit @ 1..=DEPTH) => Ok(limit),
        _ => Err(Problem::invalid(format!("`limit` must be from 1 to {DEPTH}"))),
    }
}

/// Best first. A tie goes to the one that the earlier ranking has first.
fn fused(rankings: &[Vec<i64>]) -> Vec<(i64, f64)> {
    let mut scored: Vec<(i64, f64)> = Vec::new();
    for (&entry, rank) in rankings.iter().flat_map(|ranking| ranking.iter().zip(1_u32..)) {
        let share = 1.0 / (FUSION_K + f64::from(rank));
        match scored.iter_mut().find(|(known, _)| *known == entry) {
            Some((_, score)) => *score += share,
            None => scored.push((entry, share)),
        }
    }
    scored.sort_by(|(_, a), (_, b)| b.total_cmp(a));
    scored
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_both_rankings_have_comes_first() {
        assert_eq!(fused(&[vec![1, 2], vec![3, 2]]), [(2, 2.0 / 62.0), (1, 1.0 / 61.0), (3, 1.0 / 61.0)]);
    }
}
