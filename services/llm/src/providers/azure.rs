//! Azure OpenAI: OpenAI's formats, with another header for the key.

use super::http::{self, Endpoint};
use crate::settings::Server;

pub(super) fn endpoint(server: &Server, path: &str) -> anyhow::Result<Endpoint> {
    Endpoint::new(server, path, |request| http::key_header(request, "api-key", server))
}

/// Whether the URL asks for an API version by its date, in place of the `v1` API.
pub(super) fn is_dated(server: &Server) -> bool {
    server.base_url.query_pairs().any(|(name, version)| name == "api-version" && version.starts_with(char::is_numeric))
}
