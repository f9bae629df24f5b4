//! The dashboard, as a browser and its user meet it.

mod approvals;
mod browser;
mod chat;
mod overview;
mod proxy;
mod receipts;
mod sign_in;
mod system;
mod tasks;
