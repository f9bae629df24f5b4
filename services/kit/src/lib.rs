//! What every service needs: boot, configuration, SQL, group commits, the outbox, telemetry and shutdown.

pub mod audit;
pub mod batch;
pub mod boot;
pub mod cache;
pub mod chore;
pub mod clearance;
pub mod config;
pub mod credentials;
pub mod fail_point;
pub mod files;
pub mod json_schema;
pub mod logging;
pub mod metrics;
pub mod outbox;
pub mod process;
pub mod restores;
pub mod roll;
pub mod sql;
pub mod telemetry;
pub mod vault;
pub mod webhook;

pub use boot::{Service, Starting};
