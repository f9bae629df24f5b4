//! What model calls used and cost.

use schemas::llm::{GetSpend, Spend};

use crate::{caller::Caller, failure::Reply, params::Params};

pub(super) async fn get_spend(caller: Caller, Params(request): Params<GetSpend>) -> Reply<Spend> {
    caller.relay(&request).await
}
