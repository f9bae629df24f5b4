//! What a failed test prints: the end of each log, and then its panic again, which those would push out of sight.

use std::{cell::RefCell, panic, sync::Once};

thread_local! {
    static PANIC: RefCell<String> = RefCell::default();
}

pub(crate) fn remember_panics() {
    static HOOKED: Once = Once::new();
    HOOKED.call_once(|| {
        let usual = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            PANIC.set(info.to_string());
            usual(info);
        }));
    });
}

pub(crate) fn show_end(whose: &str, log: &str, lines_shown: usize) {
    let lines: Vec<_> = log.lines().collect();
    let end = lines[lines.len().saturating_sub(lines_shown)..].join("\n");
    eprintln!("---- the end of the log of {whose} ----\n{end}");
}

pub(crate) fn repeat_panic() {
    eprintln!("---- the test {} ----", PANIC.take());
}
