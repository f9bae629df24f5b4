//! The metrics of every process.

use schemars::JsonSchema;
use schemas::ServiceName;
use serde::Deserialize;

use crate::{
    Failure,
    metrics::{Exposition, Scraper},
    params::Params,
};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Filter {
    /// Only this service's replicas.
    service: Option<ServiceName>,
}

pub(super) async fn get_metrics(
    Scraper(gateway): Scraper,
    Params(filter): Params<Filter>,
) -> Result<Exposition, Failure> {
    Exposition::of(kit::metrics::gather(&gateway.bus, gateway.ticket(), filter.service, gateway.present()).await)
}
