//! Past conversations: taking them in, searching them, and erasing what came of them.

use std::{collections::HashMap, sync::Arc};

use bus::Request;
use schemas::{
    Context, OrgId, Problem,
    memory::{CountMemories, EraseMemories, Found, PastTurn, RecordTurns, SearchTurns, TurnExcerpt},
};

use crate::{
    Keeper,
    search::Bar,
    store::{Body, Corpus, Entry, Job},
    words,
};

const EXCERPT_BYTES: usize = 400;

pub(crate) fn context_of(org: &OrgId, turn: &PastTurn) -> Context {
    Context {
        audience: Some(turn.visibility.clone()),
        workspace: turn.workspace.clone(),
        ..Context::new(org.clone(), turn.requester.clone())
    }
}

pub(crate) async fn record(keeper: Arc<Keeper>, request: Request<RecordTurns>) -> Result<(), Problem> {
    let (org, RecordTurns { turns, observe }) = (&request.context.org, request.body);
    let mut is_learning = HashMap::new();
    for turn in turns.iter().filter(|_| observe && keeper.config.memory.observe) {
        if !is_learning.contains_key(&turn.requester) {
            is_learning.insert(turn.requester.clone(), keeper.is_learning(&context_of(org, turn)).await?);
        }
    }
    let entry =
        |turn: PastTurn| Entry::new(turn.visibility.to_string(), turn.session_id.clone().as_str(), Body::Turn(turn));
    let mut entries: Vec<_> =
        tokio::task::spawn_blocking(move || turns.into_iter().map(entry).collect()).await.map_err(Problem::internal)?;
    let mut change = keeper.store.of(org).change().await?;
    change.keep_new(&mut entries).await?;
    change.add_entries(&entries).await?;
    for turn in entries.iter().filter_map(Entry::turn).filter(|turn| is_learning.get(&turn.requester) == Some(&true)) {
        change.queue(&Job::Observe(turn.task_id.clone())).await?;
    }
    change.commit().await
}

pub(crate) async fn search(keeper: Arc<Keeper>, request: Request<SearchTurns>) -> Result<Found<TurnExcerpt>, Problem> {
    let (context, query) = (&request.context, &request.body.query);
    let shelves = keeper.circles(context).await?.0.map(|rings| Vec::from_iter(rings.iter().map(ToString::to_string)));
    let terms = words::query_terms(&query.text);
    Ok(keeper.search(context, Corpus::Turns, shelves.as_deref(), query, Bar::ASKED).await?.found(|body| {
        let Body::Turn(PastTurn { session_id, task_id, prompt, answer, labels, ended_at, .. }) = body else {
            return None;
        };
        Some(TurnExcerpt {
            session_id,
            task_id,
            prompt: excerpt(&prompt, &terms),
            answer: excerpt(&answer, &terms),
            labels,
            ended_at,
        })
    }))
}

/// The first of the parts that match best. A term counts for less the more parts hold it.
fn excerpt(text: &str, terms: &[String]) -> String {
    let pieces: Vec<_> = documents::pieces(text, EXCERPT_BYTES).map(|piece| (piece, words::terms(piece))).collect();
    let mut scores = vec![0; pieces.len()];
    for term in terms {
        let holders: Vec<_> = (0..pieces.len()).filter(|&place| pieces[place].1.contains(term)).collect();
        holders.iter().for_each(|&place| scores[place] += 1000 / holders.len());
    }
    let Some(place) = (0..pieces.len()).rev().max_by_key(|&place| scores[place]) else { return String::new() };
    let piece = pieces[place].0;
    format!("{}{piece}{}", if place > 0 { "…" } else { "" }, if place + 1 < pieces.len() { "…" } else { "" })
}

pub(crate) async fn count(keeper: Arc<Keeper>, request: Request<CountMemories>) -> Result<u64, Problem> {
    keeper.store.of(&request.context.org).count_of(&request.body.person).await
}

pub(crate) async fn erase(keeper: Arc<Keeper>, request: Request<EraseMemories>) -> Result<(), Problem> {
    loop {
        let mut change = keeper.store.of(&request.context.org).change().await?;
        let count = match &request.body {
            EraseMemories::Session { id } => {
                change.erase_turns(id).await?;
                change.forget_from(id).await?
            }
            EraseMemories::Person { id } => change.forget_of(id, true).await?,
        };
        change.commit().await?;
        if count == 0 {
            return Ok(());
        }
    }
}
