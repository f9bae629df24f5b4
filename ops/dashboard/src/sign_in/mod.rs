//! The sign_in page.

use gateway::Pages;

pub(crate) fn routes() -> Pages {
    Pages::new()
}

/// The reply to someone who could not be let in.
pub(crate) fn turn_away(
    gateway: &gateway::Gateway,
    _: &axum::http::request::Parts,
    problem: schemas::Problem,
) -> axum::response::Response {
    crate::frame::bare::<crate::frame::Trouble>(gateway, "Sign in", Err(problem))
}
