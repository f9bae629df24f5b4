//! The kernel refuses a command with an error number, and tells the launcher nothing. A model that reads only
//! "Operation not permitted" tries again, so a failed command's last words are matched to the wall that they suggest.

use std::path::Path;

use kit::config;
use nix::sys::signal::Signal;

use crate::{Exit, Finished, Layer, Refusal, Stop};

const LAST_WORDS_BYTES: usize = 4096;
const NO_NETWORK: &[&str] = &[
    "network is unreachable",
    "connection refused",
    "econnrefused",
    "failure in name resolution",
    "could not resolve",
    "couldn't connect",
    "eai_again",
];
const NO_MEMORY: &[&str] = &["memoryerror", "cannot allocate", "out of memory", "memory exhausted", "bad_alloc"];
const NO_PROCESS: &[&str] = &["resource temporarily unavailable", "cannot fork", "can't start new thread"];

pub(super) fn explain(finished: &Finished, config: &config::Sandbox, shows: impl Fn(&Path) -> bool) -> Option<Stop> {
    if finished.exit == Exit::Code(0) {
        return None;
    }
    let tail =
        |bytes: &[u8]| String::from_utf8_lossy(&bytes[bytes.len().saturating_sub(LAST_WORDS_BYTES)..]).into_owned();
    let words = [tail(&finished.stdout), tail(&finished.stderr)].join("\n");
    let lower_case = words.to_lowercase();
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| lower_case.contains(phrase));
    let held = |layer| finished.layers.contains(&layer);
    let out_of_cpu = Signal::SIGXCPU as i32;
    // A shell reports its child's signal as 128 more.
    let used_up_cpu = [Exit::Signal(out_of_cpu), Exit::Code(128 + out_of_cpu)].contains(&finished.exit);

    let suspects = [
        (held(Layer::Rlimits) && used_up_cpu, Stop::Cpu),
        (held(Layer::Rlimits) && says(NO_MEMORY), Stop::Memory { megabytes: config.memory_megabytes.get() }),
        (held(Layer::Rlimits) && says(NO_PROCESS), Stop::Processes(config.processes.get())),
        (says(&["read-only file system"]), Stop::Refused(Refusal::Write)),
        (words.lines().any(|line| misses_what_is_not_shown(line, &shows)), Stop::Refused(Refusal::Path)),
        (held(Layer::NetworkNamespace) && says(NO_NETWORK), Stop::Refused(Refusal::Network)),
        (says(&["no such process"]), Stop::Refused(Refusal::Process)),
        (says(&["operation not permitted"]), Stop::Refused(Refusal::Privilege)),
    ];
    suspects.into_iter().find_map(|(fits, stop)| fits.then_some(stop))
}

fn misses_what_is_not_shown(line: &str, shows: impl Fn(&Path) -> bool) -> bool {
    let mut paths = line.split([' ', ':', '\'', '"', '‘', '’']).filter(|word| word.starts_with('/'));
    ["No such file or directory", "Permission denied"].iter().any(|phrase| line.contains(phrase))
        && paths.any(|path| !shows(Path::new(path)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(code: i32, stderr: &str, layers: &[Layer]) -> Option<Stop> {
        let (exit, stderr, layers) = (Exit::Code(code), stderr.into(), layers.into());
        let finished = Finished { exit, stdout: Vec::new(), stderr, stopped: None, layers, outputs: Vec::new() };
        explain(&finished, &config::Sandbox::default(), |path| path.starts_with("/work"))
    }

    #[test]
    fn an_ordinary_failure_is_not_blamed_on_the_sandbox() {
        assert_eq!(check(1, "cat: /work/a: No such file or directory", &[]), None);
        assert_eq!(check(1, "cat: a: No such file or directory", &[]), None);
        assert_eq!(check(0, "Operation not permitted", &[]), None);
        assert_eq!(check(1, "Connection refused", &[Layer::Namespaces]), None);
        assert_eq!(check(1, "MemoryError", &[Layer::Cgroup]), None);
    }

    #[test]
    fn a_path_outside_is_recognised_however_it_is_quoted() {
        for path in ["/srv/a:", "'/srv/a'", "‘/srv/a’", "\"/srv/a\""] {
            let words = format!("cannot open {path} No such file or directory");
            assert_eq!(check(1, &words, &[]), Some(Stop::Refused(Refusal::Path)), "{words}");
        }
    }
}
