//! What must hold of any bytes that the verifier is given.

use std::sync::LazyLock;

use schemas::{Digest, digest::canonical_json};
use serde_json::Value;

use crate::{
    format,
    signer::Signer,
    verify::{Pins, Trust, verify},
};

/// It signed [`GENUINE`].
static SIGNER: LazyLock<Signer> = LazyLock::new(|| Signer::from_seed(&[1; 32]));
static TRUST: LazyLock<Trust> = LazyLock::new(|| Trust::new(&[SIGNER.public_key()]).expect("the key is sound"));
const GENUINE: &str = include_str!("../fixtures/v1/export.jsonl");

/// Whether the input verifies once it has been signed again, which takes it past the first checks.
///
/// # Panics
/// If an export that has been changed verifies without the key.
pub fn verify_export(input: &[u8]) -> bool {
    let text = String::from_utf8_lossy(input);
    let passes_as_whole =
        |export: &[u8]| verify(export, &TRUST, &Pins::default()).is_ok_and(|verified| verified.slice.is_none());
    for forgery in [input, mended(&text, None).as_bytes()] {
        assert!(!passes_as_whole(forgery) || payloads(&text) == payloads(GENUINE), "a changed export verifies");
    }
    let (signed, mut pins) = (mended(&text, Some(&SIGNER)), Pins::default());
    if pins.add(signed.as_bytes(), &TRUST).is_ok() {
        drop(verify(GENUINE.as_bytes(), &TRUST, &pins));
    }
    verify(signed.as_bytes(), &TRUST, &Pins::default()).is_ok()
}

fn parse(line: &str) -> Option<Value> {
    serde_json::from_str(line.trim_start_matches('\u{feff}').trim()).ok()
}

fn payloads(export: &str) -> Vec<Value> {
    export.lines().filter_map(parse).map(|line| line["payload"].clone()).collect()
}

/// With each line's hash put right and, given the key, its signature.
fn mended(export: &str, signer: Option<&Signer>) -> String {
    let mend = |line: Value| {
        let payload = canonical_json(line.get("payload")?);
        let signature = line["sig"].as_str().map(|old| signer.map_or_else(|| old.into(), |key| key.sign(&payload)));
        Some(format::line(&payload, Digest::of(&payload), signature.as_deref()))
    };
    export.lines().map(|line| parse(line).and_then(mend).unwrap_or_else(|| line.into()) + "\n").collect()
}
