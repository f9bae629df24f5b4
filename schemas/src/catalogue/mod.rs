//! The names of every event, metric and span. `docs/catalogue.md` is generated from it.

pub mod events;
pub mod metrics;
pub mod readings;
pub mod spans;
#[cfg(test)]
mod tests;
