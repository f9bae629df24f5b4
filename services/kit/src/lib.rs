//! What every service needs: boot, configuration, SQL, group commits, the outbox and shutdown.

pub mod batch;
pub mod boot;
pub mod cache;
pub mod config;
pub mod credentials;
pub mod fail_point;
pub mod files;
pub mod logging;
pub mod outbox;
pub mod process;
pub mod roll;
pub mod sql;

pub use boot::Service;
