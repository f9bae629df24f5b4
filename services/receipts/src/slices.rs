//! Slices and proofs. A slice leaves receipts out, so its chains cannot vouch for it: each page ends with a signed line
//! that says which stretch was searched and what was found there. That is true whatever cursor a client sends.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use bus::Request;
use schemas::{
    CallId, Code, Context, Digest, Problem, SessionId, Timestamp,
    digest::canonical_json,
    evidence::{ProveTask, Selection},
    receipts::{ExportPage, ExportReceipts},
};
use serde_json::{Value, json};
use tokio::task::spawn_blocking;

use crate::{
    Receipts,
    export::page,
    format::{Disclosure, Fact, Stretch, chain_name},
    verify::check_stretch,
};

const PAGE_STRETCH: u64 = 2000;

impl Receipts {
    pub(crate) async fn slice(
        &self,
        context: &Context,
        request: &ExportReceipts,
        after: u64,
    ) -> Result<ExportPage, Problem> {
        let session = request.session_id.as_ref();
        let (lines, through, is_last) = self.stretch(context, session, &request.selection, after, PAGE_STRETCH).await?;
        let chain = session.map(|id| chain_name(Some(id)));
        // Damage that an owner has accepted would otherwise bar every slice of the organisation for good.
        let accepted = if chain.is_some() { 0 } else { self.store.org(&context.org).watch().await?.accepted };
        self.require_sound(context, chain.as_deref(), after.max(accepted).min(through), through).await?;
        Ok(page(lines, (!is_last).then_some(through)))
    }

    /// The background check may be an hour away, and a slice's reader cannot see what it leaves out.
    async fn require_sound(
        &self,
        context: &Context,
        chain: Option<&str>,
        after: u64,
        through: u64,
    ) -> Result<(), Problem> {
        let (lines, trust) =
            (self.store.org(&context.org).lines(chain, after, through).await?, self.own_trust().await?);
        let checked = spawn_blocking(move || check_stretch(&lines, through - after, &trust)).await;
        checked.map_err(Problem::internal)?.map_err(|fault| {
            Problem::new(Code::Halted, format!("no slice is signed over receipts that are damaged: {}", fault.detail))
        })
    }

    /// The lines of up to `length` positions, the last of those, and whether it is the last of all.
    async fn stretch(
        &self,
        context: &Context,
        session: Option<&SessionId>,
        selection: &Selection,
        after: u64,
        length: u64,
    ) -> Result<(Vec<String>, u64, bool), Problem> {
        let (store, chain, now) =
            (self.store.org(&context.org), session.map(|id| chain_name(Some(id))), Timestamp::now());
        if store.watch().await?.state.alarm.is_some() {
            return Err(Problem::new(
                Code::Halted,
                "no slice is signed while the alarm stands; a whole export shows the break",
            ));
        }
        let end = store.last_position(chain.as_deref()).await?;
        if after > end {
            return Err(Problem::invalid("`cursor` is not the `next` of an earlier page"));
        }
        let through = end.min(after.saturating_add(length));
        let (found, _) = crate::browse::select(&store, chain.as_deref(), after, through, selection, usize::MAX).await?;
        let mut lines: Vec<_> = found.into_iter().rev().map(|stored| stored.line).collect();
        let attest = |after, through, lines: &[String], last| {
            let hashes: Vec<_> = lines.iter().map(|line| parsed(line)["hash"].take()).collect();
            let (selection, session, lines_digest) = (json!(selection), session.cloned(), Digest::of_json(&hashes));
            self.author.pen(&context.org, now).attest(&Fact::Slice(Stretch {
                selection,
                session,
                after,
                through,
                lines_digest,
                last,
            }))
        };
        lines.push(attest(after, through, &lines, through == end));
        // An empty stretch opens the file, and tells a verifier what it is reading.
        lines.splice(..0, (after == 0).then(|| attest(0, 0, &[], false)));
        Ok((lines, through, through == end))
    }
}

fn parsed(line: &str) -> Value {
    serde_json::from_str(line).unwrap_or_default()
}

pub(crate) async fn prove_task(receipts: Arc<Receipts>, request: Request<ProveTask>) -> Result<ExportPage, Problem> {
    let (context, ProveTask { task_id, session_id }) = (&request.context, request.body);
    receipts.require_sight(context, Some(&session_id)).await?;
    let selection = Selection { task_id: Some(task_id), ..Selection::default() };
    let (mut lines, end, _) = receipts.stretch(context, Some(&session_id), &selection, 0, u64::MAX).await?;
    receipts.require_sound(context, Some(&chain_name(Some(&session_id))), 0, end).await?;
    let store = receipts.store.org(&context.org);
    let mut outcomes = BTreeMap::<CallId, BTreeSet<u64>>::new();
    for payload in lines.iter().map(|line| parsed(line)["payload"].take()) {
        if let Some(call) = payload["call"].as_str().and_then(|id| id.parse().ok()) {
            outcomes
                .entry(call)
                .or_default()
                .extend(payload["attempt"].as_u64().filter(|_| payload["kind"] == "outcome"));
        }
    }
    for (call, attempts) in outcomes {
        let Some((content, arguments)) = store.content(&call).await? else { continue };
        // A result that has come since has no receipt here.
        let results = content.outputs.into_iter().filter(|(attempt, _)| attempts.contains(&u64::from(*attempt)));
        let results = results.map(|(attempt, output)| (attempt, output.text)).collect();
        lines.push(canonical_json(&json!(Disclosure { call, salt: content.salt, arguments, results })));
    }
    Ok(page(lines, None))
}
