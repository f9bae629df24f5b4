//! The one HTTP client for URLs that users and models supply. It connects only to public addresses and to those on an
//! [`AllowList`], and it caps a response's size and time.

mod address;
mod allow;
mod body;
mod client;
mod error;

pub use address::Restricted;
pub use allow::{AllowList, BadEntry};
pub use client::{Client, Limits, Response, parse_url};
pub use error::Error;
pub use reqwest::{Method, Request, StatusCode, Url, header};
