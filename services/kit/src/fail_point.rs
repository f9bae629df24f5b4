//! Places where a test can crash a process. Release builds have none.

/// Aborts the process if the directory in `CHANCERY_FAIL_POINTS` holds a file with this name. The file is removed
/// first, so the point fires once and the test can see that it did.
#[cfg(debug_assertions)]
pub fn fail_point(name: &str) {
    use std::{path::PathBuf, sync::LazyLock};

    static ARMED: LazyLock<Option<PathBuf>> =
        LazyLock::new(|| std::env::var_os("CHANCERY_FAIL_POINTS").map(Into::into));
    if ARMED.as_ref().is_some_and(|dir| std::fs::remove_file(dir.join(name)).is_ok()) {
        std::process::abort();
    }
}

#[cfg(not(debug_assertions))]
#[inline(always)]
pub fn fail_point(_name: &str) {}
