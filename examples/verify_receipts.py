"""Verifies an export, a slice or a proof by the numbered rules of docs/receipts.md. Usage: verify_receipts.py FILE KEYS

Exits 0 if it verifies, 1 if it is invalid, 2 if a file is unusable, 5 for an untrusted key and 6 for a compromised one.
It takes no earlier checkpoint, so rule 8 is left out.
"""

import base64
import hashlib
import json
import sys
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any, BinaryIO, NoReturn

import rfc8785
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, mldsa, utils

Object = dict[str, Any]
UNCHAINED = ("seal", "slice", "installation_checkpoint")
KEY_BYTES = {"ed25519": 32, "p384": 97, "ml-dsa-87": 2592}
MIB = 1 << 20


def finish(code: int, verdict: str) -> NoReturn:
    print(verdict)
    sys.exit(code)


def require(holds: object, fault: str) -> None:
    if not holds:
        raise ValueError(fault)


def digest(value: Object | list[Any]) -> str:
    return hashlib.sha256(rfc8785.dumps(value)).hexdigest()


def unique(members: list[tuple[str, Any]]) -> Object:
    # Parsers differ on which of two members wins, so a reader could be shown the one that was not signed.
    require(len(dict(members)) == len(members), "an object has a member twice")
    return dict(members)


def whole(number: str) -> int:
    require(number.isdigit() and int(number) < 2**53, f"{number} is not a whole number from 0 to 2^53 - 1")
    return int(number)


def check_signature(key: Object, signature: bytes, canonical: bytes) -> None:
    message = b"DSSEv1 37 application/vnd.chancery.receipt+json %d %b" % (len(canonical), canonical)
    public = base64.b64decode(key["public_key"])
    if key["algorithm"] == "ed25519":
        ed25519.Ed25519PublicKey.from_public_bytes(public).verify(signature, message)
    elif key["algorithm"] == "ml-dsa-87":
        mldsa.MLDSA87PublicKey.from_public_bytes(public).verify(signature, message)
    else:
        require(len(signature) == 96, "the signature is not 96 bytes")
        der = utils.encode_dss_signature(int.from_bytes(signature[:48]), int.from_bytes(signature[48:]))
        point = ec.EllipticCurvePublicKey.from_encoded_point(ec.SECP384R1(), public)
        point.verify(der, message, ec.ECDSA(hashes.SHA384()))


def read_keys(path: Path) -> dict[str, Object]:
    listed: list[Object] = []
    text = path.read_text("utf-8-sig")
    while text := text.lstrip():  # Several files may have been joined with `cat`.
        document, end = json.JSONDecoder().raw_decode(text)
        listed, text = listed + document["keys"], text[end:]
    require(listed, "no key is listed")
    listed = [key for key in listed if key["algorithm"] in KEY_BYTES]  # A later release's keys cannot be checked.
    for key in listed:
        require(len(base64.b64decode(key["public_key"])) == KEY_BYTES[key["algorithm"]], "a key has the wrong size")
    # Marked entries go last, so that no other entry for the same key clears the mark.
    return {key["keyid"]: key for key in sorted(listed, key=lambda key: key.get("compromised", False))}


class Reader:
    """Reads one line at a time, since an export may not fit in memory, and knows where it is."""

    def __init__(self, file: BinaryIO, keys: dict[str, Object]) -> None:
        self.file, self.keys, self.number = file, keys, 0

    def lines(self, limit: int) -> Iterator[str]:
        while line := self.file.readline(limit + 1):
            self.number += 1
            require(len(line) <= limit, "the line is too long")
            if text := line.decode("utf-8-sig").strip(" \t\n\f\r"):
                yield text

    def payloads(self) -> Iterator[Object]:
        """Rules 1 to 3. Each payload comes with its line's `hash` added."""
        orgs = set()
        for text in self.lines(MIB):
            line = json.loads(text, object_pairs_hook=unique, parse_int=whole, parse_float=whole)
            payload = line["payload"]
            require(line.keys() == {"hash", "payload"} | ({"sig"} if "keyid" in payload else set()), "wrong members")
            require(line["hash"] == digest(payload), "the payload does not match its hash")
            orgs.add(payload["org"])
            require(repr(payload["v"]) == "1" and len(orgs) == 1, "another format or organisation")  # True == 1
            require(datetime.fromisoformat(payload["at"]).tzinfo, "the time has no offset")
            require(payload["kind"] in UNCHAINED or payload.keys() >= {"chain", "seq", "serial"}, "it is on no chain")
            if "keyid" not in payload:
                require(payload["kind"] not in ("boot", "checkpoint", *UNCHAINED), "this kind must be signed")
            elif not (key := self.keys.get(payload["keyid"])):
                finish(5, f"untrusted: line {self.number} is signed by the key {payload['keyid']!r}")
            elif key.get("compromised"):
                finish(6, f"compromised: line {self.number} is signed by the key {payload['keyid']!r}")
            else:
                check_signature(key, base64.b64decode(line["sig"], validate=True), rfc8785.dumps(payload))
            yield payload | {"hash": line["hash"]}


def verify_export(first: Object, rest: Iterator[Object]) -> str:
    """Rules 4 to 7."""
    full, count = first.get("chain") == "system", 0
    require(first["kind"] == "boot" if full else first["kind"] not in UNCHAINED, "no export starts with this line")
    heads: Object = {}
    moved: set[str] = set()
    last = line = first
    while line["kind"] not in UNCHAINED:
        chain, count = line["chain"], count + 1
        require(line["serial"] == count if full else chain == first["chain"], "a receipt is missing or out of place")
        head = heads.get(chain, {"seq": 0, "hash": None})
        require((line["seq"], line.get("prev")) == (head["seq"] + 1, head["hash"]), "the chain is broken")
        if line["kind"] == "checkpoint":
            named = line["heads"]
            require(chain == "system" and moved <= named.keys(), "the checkpoint leaves a chain out")
            require(named.items() <= heads.items(), "the checkpoint disagrees with a chain")
            moved.clear()
        elif chain != "system":
            moved.add(chain)
        heads[chain] = {"seq": line["seq"], "hash": line["hash"]}
        last, line = line, next(rest)
    require(line["kind"] == "seal" and (not full or last["kind"] == "checkpoint"), "this line is out of place")
    require(line["heads"] == {last["chain"]: heads[last["chain"]]}, "the seal does not name the last receipt")
    require(next(rest, None) is None, "a line follows the seal")
    return f"{count} receipts in {'all chains' if full else first['chain']} of {first['org']}, sealed at {line['at']}"


def verify_slice(first: Object, rest: Iterator[Object], disclosures: Iterator[str]) -> str:
    """Rules 9 to 12."""
    require((first["after"], first["through"], first["last"]) == (0, 0, False), "the slice's start is missing")
    calls: dict[str, list[Object]] = {}
    stretch: list[str] = []
    mark, count, disclosed = first, 0, 0
    while not mark["last"]:
        line = next(rest)
        if line["kind"] not in UNCHAINED:
            stretch.append(line["hash"])
            if "call" in line and first["selection"].get("task_id"):
                calls.setdefault(line["call"], []).append(line)
            continue
        require(line["kind"] == "slice" and line["after"] == mark["through"], "this line is out of place")
        require(all(line[name] == first[name] for name in ("selection", "session")), "this line is another slice's")
        require(line["lines_digest"] == digest(stretch), "the receipts above are not those that were signed")
        mark, count, stretch = line, count + len(stretch), []
    for text in disclosures:
        # RFC 8785 takes every number as a double, even an integer that is too large for one.
        shown = json.loads(text, parse_int=float)
        require(rfc8785.dumps(shown) == text.strip().encode(), "the disclosure is not in canonical form")
        require(shown.keys() == {"call", "salt", "arguments", "results"}, "this line is not a disclosure")
        require(shown["call"] in calls, "the call is not in the proof, or is disclosed twice")
        receipts, salt, disclosed = calls.pop(shown["call"]), shown["salt"], disclosed + 1
        # Equal sets, so that arguments which no decision vouches for fail too.
        decided = {r["arguments_digest"] for r in receipts if r["kind"] == "decision"}
        require(decided == {digest([salt, "arguments", shown["arguments"]])}, "the arguments do not match")
        outcomes = {str(r["attempt"]): r["result_digest"] for r in receipts if r["kind"] == "outcome"}
        results = {attempt: digest([salt, "result", result]) for attempt, result in shown["results"].items()}
        require(results == outcomes, "the results do not match")
    # A slice vouches only for what its filter finds, so the verdict must give all of the filter.
    scope = json.dumps({name: mark[name] for name in ("org", "session", "selection")})
    return f"a slice of {count} receipts for {scope} at {mark['at']}, with {disclosed} calls disclosed"


def main(file: Path, keys: Path) -> NoReturn:
    try:
        reader = Reader(file.open("rb"), read_keys(keys))
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        finish(2, f"unusable: {error}")
    try:
        rest = reader.payloads()
        first = next(rest)
        if first["kind"] == "slice":
            finish(0, f"verified: {verify_slice(first, rest, reader.lines(128 * MIB))}")
        finish(0, f"verified: {verify_export(first, rest)}")
    except StopIteration:
        fault = "the file ends too soon"
    except InvalidSignature:
        fault = "the signature does not verify"
    except (KeyError, TypeError, AttributeError, RecursionError) as error:
        fault = f"a member is missing or malformed: {error}"
    except ValueError as error:
        fault = str(error)
    finish(1, f"invalid: line {reader.number}: {fault}")


if len(sys.argv) != 3:
    finish(2, "usage: verify_receipts.py FILE KEYS")
main(Path(sys.argv[1]), Path(sys.argv[2]))
