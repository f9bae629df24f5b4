//! Azure OpenAI: OpenAI's formats, with another header for the key.

use super::http::{self, Endpoint};
use crate::settings::Server;

pub(super) fn endpoint(server: &Server, path: &str) -> anyhow::Result<Endpoint> {
    Endpoint::new(server, path, |request| http::key_header(request, "api-key", server))
}
