//! Places where a test can crash or pause a process. Release builds have none.
//!
//! A test arms a point with a file in the directory that `CHANCERY_FAIL_POINTS` names: `POINT` for any service, or
//! `SERVICE@POINT` for one. The file is empty or holds a [`Trigger`]. It is removed just before the point fires, so
//! the point fires once and the test can see that it did.
//!
//! Each point needs cells in the kill matrix, `tests/system/kill_matrix`.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::{Mutex, OnceLock},
};

use nix::sys::signal::{SIGSTOP, raise};
use schemas::ServiceName;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Trigger {
    /// How many more times the point is passed unharmed.
    pub skip: u32,
    /// SIGSTOP, in place of an abort.
    pub pause: bool,
}

/// The lock keeps two threads from counting one pass.
static ARMED: OnceLock<Mutex<(PathBuf, ServiceName)>> = OnceLock::new();

pub(crate) fn enable(service: ServiceName) {
    if cfg!(debug_assertions)
        && let Some(dir) = std::env::var_os("CHANCERY_FAIL_POINTS")
    {
        ARMED.get_or_init(|| Mutex::new((dir.into(), service)));
    }
}

#[inline]
pub fn fail_point(name: &str) {
    if cfg!(debug_assertions)
        && let Some(Ok(armed)) = ARMED.get().map(Mutex::lock)
    {
        let (dir, service) = &*armed;
        match pass(&dir.join(name)).or_else(|| pass(&dir.join(format!("{service}@{name}")))) {
            Some(Trigger { pause: true, .. }) if raise(SIGSTOP).is_ok() => {}
            Some(_) => std::process::abort(),
            None => {}
        }
    }
}

/// Counts one pass, and returns the trigger if it is now due.
fn pass(file: &Path) -> Option<Trigger> {
    let trigger: Trigger = serde_json::from_slice(&fs::read(file).ok()?).unwrap_or_default();
    let Some(skip) = trigger.skip.checked_sub(1) else { return fs::remove_file(file).ok().map(|()| trigger) };
    // Renamed into place, since a process that died while writing would leave an empty file, which is due at once.
    let draft = file.with_added_extension("draft");
    fs::write(&draft, serde_json::to_vec(&Trigger { skip, ..trigger }).ok()?).ok()?;
    fs::rename(draft, file).ok().and(None)
}
