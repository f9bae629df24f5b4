use std::sync::LazyLock;

use proptest::{prelude::*, sample::Index};
use schemas::{
    ActorId,
    digest::canonical_json,
    receipts::{Decision, PublicKey},
};
use serde_json::{Value, json};

use super::*;
use crate::{
    book::{Book, Pen},
    fixtures::{Call, at, read, seeded, write},
    format,
    ledger::Ledger,
    signer::Signer,
};

static SIGNER: LazyLock<Signer> = LazyLock::new(|| Signer::from_seed(&[1; 32]));
/// Lines: boot, three of a read, three of a write, a checkpoint, three of a read, a checkpoint and the seal.
static EXPORT: LazyLock<Vec<String>> = LazyLock::new(|| history(&SIGNER, &[&first_day(), &[read("a", "2")]]));

fn first_day() -> [Call; 2] {
    [read("a", "1"), write("b", "1")]
}

/// The export after running these calls, with a checkpoint after each group.
fn history(signer: &Signer, groups: &[&[Call]]) -> Vec<String> {
    let (instance, org) = ("ins_receipts".parse().unwrap(), OrgId::default());
    let pen = Pen { signer, instance: &instance, org: &org, now: at(0), authority: None };
    let (mut book, mut ledger) = (Book::default(), Ledger::default());
    for group in groups {
        for call in *group {
            let decided = ledger.decide(&call.decision(Decision::Allow), &ActorId::owner(), &[7; 32], at(0));
            let admitted = ledger.admit(&call.admit("t"), at(0));
            let ended = ledger.record_outcome(&call.outcome(1));
            for draft in [decided.unwrap().receipt, admitted.receipt, ended.unwrap().receipt] {
                book.append(pen, &draft.unwrap());
            }
        }
        book.checkpoint(pen);
    }
    let seal = pen.seal(SYSTEM_CHAIN, book.checkpoint(pen));
    book.written.into_iter().map(|receipt| receipt.line).chain([seal]).collect()
}

fn trust() -> Trust {
    Trust::new(&[SIGNER.public_key()]).unwrap()
}

fn check(text: impl AsRef<[u8]>) -> Result<Verified, Fault> {
    verify(text.as_ref(), &trust(), &Pins::default())
}

fn check_against(lines: &[String], earlier: &[String]) -> Result<Verified, Fault> {
    let mut pins = Pins::default();
    pins.add(earlier.join("\n").as_bytes(), &trust())?;
    verify(lines.join("\n").as_bytes(), &trust(), &pins)
}

/// The export with one line changed, and its fault.
fn fault_after(number: usize, change: impl FnOnce(&str) -> String) -> Fault {
    let mut lines = EXPORT.clone();
    lines[number - 1] = change(&lines[number - 1]);
    check(lines.join("\n")).unwrap_err()
}

/// What someone without the key can do: change a payload, drop its signature and put its hash right.
fn rehash(line: &str, change: impl FnOnce(&mut Value)) -> String {
    let mut payload = serde_json::from_str::<Value>(line).unwrap()["payload"].take();
    change(&mut payload);
    let payload = canonical_json(&payload);
    format::line(&payload, Digest::of(&payload), None)
}

#[test]
fn an_export_verifies_however_it_was_saved_again() {
    let clean = check(EXPORT.join("\n")).unwrap();
    assert_eq!((clean.receipts, clean.chains, &clean.only), (12, 3, &None));
    for text in [
        format!("\u{feff}{}\r\n", EXPORT.join("\r\n")),
        format!("\n \n{}\n\n", EXPORT.join(" \t\n\n")),
        EXPORT.join("\n").replace("\":", "\": ").replace("session/", "session\\/").replace("fs_", "fs\\u005f"),
    ] {
        assert_eq!(check(text).as_ref(), Ok(&clean));
    }
}

#[test]
fn an_export_of_format_1_still_verifies() {
    let trust = Trust::parse(include_str!("../../fixtures/v1/keys.json")).unwrap();
    let export = include_bytes!("../../fixtures/v1/export.jsonl");
    assert_eq!(verify(&export[..], &trust, &Pins::default()).map(|verified| verified.receipts), Ok(12));
}

#[test]
fn the_first_bad_line_is_named_with_its_cause() {
    let unsign = |payload: &mut Value| drop(payload.as_object_mut().unwrap().remove("keyid"));
    let other_signature = serde_json::from_str::<Value>(&EXPORT[5]).unwrap()["sig"].take();
    let transplant = |line: &str| {
        let mut line: Value = serde_json::from_str(line).unwrap();
        line["sig"] = other_signature;
        line.to_string()
    };
    for (fault, line, words) in [
        (fault_after(2, |line| line.replace("fs_read", "fs_list")), 2, "changed"),
        (fault_after(2, |line| rehash(line, |payload| payload["tool"] = json!("fs_list"))), 2, "line 3 commits"),
        (fault_after(4, |line| rehash(line, |payload| payload["is_error"] = json!(true))), 4, "later signature"),
        (fault_after(5, |line| rehash(line, |_| {})), 5, "signature is missing"),
        (fault_after(7, |line| rehash(line, unsign)), 7, "later signature"),
        (fault_after(13, |line| rehash(line, unsign)), 13, "must be signed"),
        (fault_after(5, transplant), 5, "signature does not match"),
        (fault_after(5, |line| line.replace("\"tool\":", "\"tool\":\"x\",\"to\\u006fl\":")), 5, "twice"),
        (fault_after(5, |line| line.replacen('{', "{\"comment\":1,", 1)), 5, "not an object of"),
        (fault_after(6, |line| line.replace("\"attempt\":1", "\"attempt\":1.00000000000000001")), 6, "whole number"),
        (fault_after(2, |line| rehash(line, |payload| payload["v"] = json!(2))), 2, "format 2"),
        (fault_after(3, |_| "[".repeat(100_000)), 3, "recursion"),
        (fault_after(3, |_| "x".repeat(2 << 20)), 3, "longer than"),
        (fault_after(13, |line| format!("{line}\n{line}")), 14, "after the seal"),
        (check(b"\xff\xfe{\0").unwrap_err(), 1, "UTF-8"),
    ] {
        assert_eq!((fault.cause, fault.line), (Cause::Invalid, Some(line)), "{fault}");
        assert!(fault.detail.contains(words), "{fault}");
    }
    assert_eq!(check("\n").unwrap_err().cause, Cause::Invalid);
}

#[test]
fn no_run_of_lines_can_be_removed() {
    for end in 1..=EXPORT.len() {
        for start in 0..end {
            let rest = [&EXPORT[..start], &EXPORT[end..]].concat();
            let fault = check(rest.join("\n")).unwrap_err();
            assert!(start == 0 || fault.line == Some(start as u64 + 1), "{start}..{end}: {fault}");
        }
    }
}

#[test]
fn a_full_export_cannot_lose_a_chain_or_pass_as_one_session() {
    let without: Vec<_> = EXPORT.iter().filter(|line| !line.contains(r#""chain":"session/b""#)).cloned().collect();
    assert_eq!(check(without.join("\n")).unwrap_err().line, Some(5));
    assert_eq!(check([&EXPORT[4..7], &EXPORT[12..]].concat().join("\n")).unwrap_err().line, Some(4));
}

#[test]
fn an_earlier_checkpoint_shows_what_the_key_holder_cut_or_rewrote() {
    let rolled_back = history(&SIGNER, &[&first_day()]);
    let rewritten = history(&SIGNER, &[&first_day(), &[read("a", "other")]]);
    for earlier in [&EXPORT[..], &EXPORT[11..12], &EXPORT[12..]] {
        assert!(check_against(&EXPORT, earlier).is_ok());
        assert!(check_against(&rolled_back, earlier).unwrap_err().detail.contains("tail has been cut"));
        assert!(check_against(&rewritten, earlier).unwrap_err().detail.contains("rewritten"));
    }
    assert!(check(rolled_back.join("\n")).is_ok() && check(rewritten.join("\n")).is_ok());
    assert!(check_against(&EXPORT, &rolled_back).is_ok());
    assert_eq!(check_against(&EXPORT, &EXPORT[1..4]).unwrap_err().cause, Cause::Unusable);
}

#[test]
fn only_the_given_keys_are_trusted() {
    let stranger = Signer::from_seed(&[2; 32]);
    let cause = |keys: &[PublicKey]| {
        let verified = verify(EXPORT.join("\n").as_bytes(), &Trust::new(keys).unwrap(), &Pins::default());
        verified.err().map(|fault| fault.cause)
    };
    let compromised = PublicKey { compromised: true, ..SIGNER.public_key() };
    assert_eq!(cause(&[stranger.public_key(), SIGNER.public_key()]), None);
    assert_eq!(cause(&[stranger.public_key()]), Some(Cause::UnknownKey));
    assert_eq!(cause(&[compromised, SIGNER.public_key()]), Some(Cause::CompromisedKey));
    assert_eq!(cause(&[PublicKey { keyid: SIGNER.keyid().into(), ..stranger.public_key() }]), Some(Cause::Invalid));
    assert_eq!(check(history(&stranger, &[&first_day()]).join("\n")).unwrap_err().cause, Cause::UnknownKey);
}

#[test]
fn a_file_of_keys_is_read_whole_or_refused() {
    let keys = json!({"keys": [SIGNER.public_key()]});
    assert!(Trust::parse(&format!("\u{feff}{keys:#}\r\n{keys}")).is_ok());
    let misspelt = keys.to_string().replace("\"compromised\":false", "\"compromized\":true");
    for text in ["", "{\"keys\":[]}", &EXPORT[0], &keys.to_string().replace('=', "!"), &misspelt] {
        assert_eq!(Trust::parse(text).err().map(|fault| fault.cause), Some(Cause::Unusable), "{text}");
    }
}

#[test]
fn a_checkpoint_comes_within_a_hundred_receipts() {
    let calls: Vec<_> = (0..70).map(|number| read(&format!("s{}", number % 9), &number.to_string())).collect();
    let lines = history(&SIGNER, &[&calls]);
    let runs: Vec<_> = lines.split(|line| line.contains("\"checkpoint\"")).map(<[_]>::len).collect();
    assert_eq!(runs, [100, 100, 11, 1]);
    assert_eq!(check(lines.join("\n")).unwrap().chains, 10);
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn any_edit_of_one_byte_fails_on_its_line(line: Index, place: Index, byte in b'!'..=b'~', edit in 0..3) {
        let mut lines: Vec<_> = EXPORT.iter().map(|line| line.clone().into_bytes()).collect();
        let number = line.index(lines.len());
        let (place, bytes) = (place.index(lines[number].len()), &mut lines[number]);
        match edit {
            0 => bytes.insert(place, byte),
            1 if bytes[place] != byte => bytes[place] = byte,
            _ => _ = bytes.remove(place),
        }
        prop_assume!(!(edit == 0 && byte == b'\\' && bytes[place + 1] == b'/'), "`\\/` is another way to write `/`");
        let fault = check(lines.join(&b'\n')).unwrap_err();
        prop_assert_eq!((fault.cause, fault.line), (Cause::Invalid, Some(number as u64 + 1)));
    }

    #[test]
    fn any_move_swap_or_copy_of_a_line_fails(from: Index, to: Index, edit in 0..3) {
        let mut lines = EXPORT.clone();
        let (from, to) = (from.index(lines.len()), to.index(lines.len()));
        match edit {
            0 => lines.swap(from, to),
            1 => lines.insert(to, EXPORT[from].clone()),
            _ => {
                let moved = lines.remove(from);
                lines.insert(to, moved);
            }
        }
        prop_assert_eq!(check(lines.join("\n")).is_ok(), lines == *EXPORT);
    }
}

#[test]
fn of_two_faults_in_one_batch_the_first_is_named() {
    for unreadable in [&b"\xff"[..], b"{}"] {
        let mut lines: Vec<_> = EXPORT.iter().map(String::as_bytes).collect();
        lines[8] = unreadable;
        assert_eq!(check(lines.join(&b'\n')).unwrap_err().line, Some(9));
        lines.swap(2, 3);
        assert_eq!(check(lines.join(&b'\n')).unwrap_err().line, Some(3));
    }
}
