//! The configuration in force.

use axum::Json;
use serde_json::{Map, Value};

use crate::{caller::Caller, failure::Reply};

pub(super) async fn get_configuration(caller: Caller) -> Reply<Map<String, Value>> {
    Ok(Json(caller.configuration()?))
}
