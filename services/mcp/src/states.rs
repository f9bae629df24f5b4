//! What `/mcp` needs kept: which request states are spent, and the receipts of its refusals.

use std::{sync::Arc, time::Duration};

use bus::Request;
use schemas::{
    Problem, Timestamp,
    mcp::{HeldCall, OpenRequestState, RecordMcpRefusal, SealRequestState},
};
use serde::{Deserialize, Serialize};

use crate::{Mcp, store::new_edition};

const PLACE: &str = "request state";
const LIFETIME: Duration = Duration::from_hours(24);

#[derive(Serialize, Deserialize)]
struct State {
    held: HeldCall,
    nonce: String,
    expires_at: Timestamp,
}

pub(crate) async fn seal(mcp: Arc<Mcp>, request: Request<SealRequestState>) -> Result<String, Problem> {
    let state = State { held: request.body.held, nonce: new_edition(), expires_at: Timestamp::now() + LIFETIME };
    mcp.vault.of(&request.context).seal(PLACE, &state)
}

pub(crate) async fn open(mcp: Arc<Mcp>, request: Request<OpenRequestState>) -> Result<HeldCall, Problem> {
    let (OpenRequestState { sealed, request: digest, ticket }, now) = (&request.body, Timestamp::now());
    let refusal = |fault: &str| Problem::invalid(format!("`requestState` {fault}"));
    let state = mcp.vault.of(&request.context).unseal(PLACE, sealed)?;
    let State { held, nonce, expires_at } = state.ok_or_else(|| refusal("was not issued to this caller"))?;
    if held.request != *digest || expires_at <= now {
        return Err(refusal("is for another call, or has expired"));
    }
    let is_ours = mcp.store.spend_state(&nonce, ticket, expires_at, now).await?;
    is_ours.then_some(held).ok_or_else(|| refusal("has been used"))
}

pub(crate) async fn record_refusal(mcp: Arc<Mcp>, request: Request<RecordMcpRefusal>) -> Result<(), Problem> {
    let mut change = mcp.store.change(&request.context).await?;
    change.note("mcp_refused", vec![("cause", request.body.cause)]).await?;
    mcp.commit(change).await
}
