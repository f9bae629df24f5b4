//! Whole-system tests, in one binary. Each starts its own installation of real processes.

mod approvals;
mod bus_clients;
mod bus_tls;
mod cli;
mod cluster;
mod cluster_init;
mod compose;
mod dead_letters;
mod first_turn;
mod formats;
mod http;
mod kill_matrix;
mod layout;
mod models;
mod outages;
mod overload;
mod owner;
mod postgres;
mod real_model;
mod receipts;
mod recovery;
mod separation;
mod sessions;
mod supervisor;
mod tools;
