//! What leaves a process for its operator: spans over OTLP, and the masking that they share with the logs.

pub mod content;
mod export;
pub mod mask;
mod settings;

pub(crate) use export::Export;
