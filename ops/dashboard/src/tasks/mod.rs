//! The tasks page.

use gateway::Pages;

pub(crate) fn routes() -> Pages {
    Pages::new()
}
