//! Whole-system tests, in one binary. Each starts its own installation of real processes.

mod approvals;
mod bus_clients;
mod cli;
mod first_turn;
mod http;
mod layout;
mod models;
mod real_model;
mod receipts;
mod sessions;
mod supervisor;
mod tools;
