//! Whole-system tests, in one binary. Each starts its own installation of real processes.

#![expect(clippy::unwrap_used, reason = "a panic is how a test or its helper fails")]

mod answers;
mod approvals;
mod artifacts;
mod budgets;
mod bus_clients;
mod bus_tls;
mod cli;
mod cluster;
mod cluster_init;
mod compose;
mod conversations;
mod dashboard;
mod dead_letters;
mod edits;
mod exec;
mod first_turn;
mod forks;
mod formats;
mod http;
mod kill_matrix;
mod layout;
mod metrics;
mod models;
mod outages;
mod overload;
mod owner;
mod postgres;
mod providers;
mod questions;
mod real_model;
mod receipts;
mod recovery;
mod routing;
mod rules;
mod sandbox;
mod separation;
mod sessions;
mod setup;
mod subagents;
mod supervisor;
mod tools;
mod traces;
mod usage;
mod web;
