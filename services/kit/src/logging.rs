//! Logs go to standard error: readable on a terminal, JSON elsewhere. `CHANCERY_LOG` filters them.

use std::io::{IsTerminal, stderr};

use tracing_subscriber::EnvFilter;

pub fn init() {
    let filter = EnvFilter::try_from_env("CHANCERY_LOG")
        .unwrap_or_else(|_| EnvFilter::new("warn,chancery=info,sqlx=error,async_nats=off"));
    let logs = tracing_subscriber::fmt().with_env_filter(filter).with_writer(stderr).log_internal_errors(false);
    if stderr().is_terminal() {
        logs.compact().init();
    } else {
        logs.json().flatten_event(true).init();
    }
}
