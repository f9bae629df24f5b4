//! Where people reach this installation. Every link and redirect is built here.

#[derive(Default)]
pub struct Site {}

impl Site {
    /// The path that the installation is served under. It starts and ends with a slash.
    pub fn base(&self) -> &str {
        "/"
    }

    /// The address of `path`, which has no leading slash.
    pub fn link(&self, path: &str) -> String {
        format!("/{path}")
    }
}
