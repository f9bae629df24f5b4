//! Messages that kept failing, and a person's word on each.

use schemars::JsonSchema;
use schemas::{
    LetterId, Page, PageRequest,
    letters::{DeadLetter, DiscardDeadLetter, GetDeadLetter, LetterStatus, ListDeadLetters, ReplayDeadLetter},
};
use serde::Deserialize;

use crate::{
    caller::Caller,
    failure::Reply,
    params::{Id, Params},
};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct LetterFilter {
    status: Option<LetterStatus>,
    /// The `next` of the page before.
    cursor: Option<String>,
}

pub(super) async fn list_letters(caller: Caller, Params(filter): Params<LetterFilter>) -> Reply<Page<DeadLetter>> {
    let LetterFilter { status, cursor } = filter;
    caller.relay(&ListDeadLetters { status, page: PageRequest { cursor } }).await
}

pub(super) async fn get_letter(caller: Caller, Id(id): Id<LetterId>) -> Reply<DeadLetter> {
    caller.relay(&GetDeadLetter { id }).await
}

pub(super) async fn replay_letter(caller: Caller, Id(id): Id<LetterId>) -> Reply<DeadLetter> {
    caller.relay(&ReplayDeadLetter { id }).await
}

pub(super) async fn discard_letter(caller: Caller, Id(id): Id<LetterId>) -> Reply<DeadLetter> {
    caller.relay(&DiscardDeadLetter { id }).await
}
