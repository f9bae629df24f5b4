//! The targets of `make fuzz`, which links libFuzzer in place of `main`. Built as usual, it replays files:
//! `FUZZ_TARGET=streams cargo run --example fuzz FILE...`

#![cfg_attr(fuzzing, no_main)]

use std::sync::LazyLock;

/// Says whether the input got all the way through its parser.
type Target = fn(&[u8]) -> bool;

const TARGETS: [(&str, Target); 3] = [
    ("streams", |input| llm::read_streams(input) > 0),
    ("receipts", receipts::fuzz::verify_export),
    ("answers", |input| gateways::split_answer(&String::from_utf8_lossy(input)) > 0),
];

static TARGET: LazyLock<Target> = LazyLock::new(|| {
    let wanted = std::env::var("FUZZ_TARGET").unwrap_or_default();
    TARGETS.iter().find(|(name, _)| *name == wanted).expect("FUZZ_TARGET is streams, receipts or answers").1
});

#[expect(unsafe_code, reason = "libFuzzer calls this by name, with a buffer of its own")]
#[unsafe(export_name = "LLVMFuzzerTestOneInput")]
unsafe extern "C" fn run_one(data: *const u8, size: usize) -> i32 {
    // SAFETY: libFuzzer lends `size` bytes for the call, and never a null pointer.
    TARGET(unsafe { std::slice::from_raw_parts(data, size) });
    0
}

#[cfg(not(fuzzing))]
fn main() -> std::io::Result<()> {
    for file in std::env::args().skip(1) {
        println!("{file}: {}", if TARGET(&std::fs::read(&file)?) { "accepted" } else { "refused" });
    }
    Ok(())
}

#[test]
fn each_seed_gets_through_its_parser_and_no_earlier_finding_returns() {
    let inputs = |folder: String| {
        let files = std::fs::read_dir(folder).into_iter().flatten();
        files.map(|file| std::fs::read(file.unwrap().path()).unwrap()).collect::<Vec<_>>()
    };
    for (name, target) in TARGETS {
        let seeds = inputs(format!("seeds/{name}"));
        assert!(!seeds.is_empty() && !target(b""), "{name}");
        for seed in seeds {
            assert!(target(&seed), "{name}: {}", String::from_utf8_lossy(&seed));
        }
        for finding in inputs(format!("findings/{name}")) {
            target(&finding);
        }
    }
}
