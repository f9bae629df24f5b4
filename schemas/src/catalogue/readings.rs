//! Metrics as they cross the bus.

use serde::{Deserialize, Serialize};

use crate::{InstanceId, ServiceName};

/// Asks every process, or those of one service, for its [`Readings`].
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Scrape {
    /// Reads its own metrics without the bus.
    pub asker: InstanceId,
    /// Comes back in each answer, since every gateway hears them all.
    pub ticket: String,
    pub service: Option<ServiceName>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Answer {
    pub ticket: String,
    pub readings: Readings,
}

/// One process's metrics. Its counters start from zero with it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Readings {
    pub service: ServiceName,
    pub instance: InstanceId,
    pub samples: Vec<Sample>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Sample {
    pub metric: String,
    /// The labels' values, in the catalogue's order.
    pub labels: Vec<String>,
    /// For a histogram, the sum of its observations.
    pub value: f64,
    /// A histogram's count in each bucket alone, and then above the last.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub buckets: Vec<u64>,
}
