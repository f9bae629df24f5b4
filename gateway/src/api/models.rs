//! The models that answer tasks. `/v1/models` belongs to the OpenAI-compatible API, where an agent is the model.

use schemas::{
    Page,
    models::{ListModels, NamedModel},
};

use crate::{caller::Caller, failure::Reply};

pub(super) async fn list_named_models(caller: Caller) -> Reply<Page<NamedModel>> {
    caller.relay(&ListModels {}).await
}
