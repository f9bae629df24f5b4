//! Lists of receipts, and how each reads.

use schemas::{
    ActorId, Context, Page, Problem, Timestamp,
    evidence::Selection,
    page::PAGE_SIZE,
    receipts::{ListReceipts, ReceiptRow},
    text::preview,
};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    Receipts,
    format::{chain_name, session_of},
    store::{Reader, Stored},
};

/// How many receipts one request searches.
pub(crate) const STRETCH: u64 = 5000;
const MAX_SUMMARY_BYTES: usize = 400;

impl Receipts {
    pub(crate) async fn list(&self, caller: &Context, filter: &ListReceipts) -> Result<Page<ReceiptRow>, Problem> {
        let (cursor, store) = (filter.page.number()?, self.store.seen_by(caller));
        let ListReceipts { task_id, call_id, kind, tool, selection, .. } = filter.clone();
        let selection = Selection {
            task_id: task_id.or(selection.task_id),
            call_id: call_id.or(selection.call_id),
            kind: kind.or(selection.kind),
            tool: tool.or(selection.tool),
            ..selection
        };
        let session = match (&filter.session_id, &selection.call_id) {
            (None, Some(call)) => match store.session_of(call).await? {
                None => return Ok(Page::whole(Vec::new())),
                found => found,
            },
            (given, _) => given.clone(),
        };
        let chain = session.map(|id| chain_name(Some(&id)));
        let last = store.last_position(chain.as_deref()).await?.min(cursor.unwrap_or(u64::MAX));
        let after = last.saturating_sub(STRETCH);
        let (found, next) = select(&store, chain.as_deref(), after, last, &selection, PAGE_SIZE).await?;
        Ok(Page { items: found.into_iter().map(read).collect(), next: (next > 0).then(|| next.to_string()) })
    }
}

/// Up to `limit` of the selected receipts in `after + 1..=last`, newest first, and the position at which to go on.
pub(crate) async fn select(
    store: &Reader<'_>,
    chain: Option<&str>,
    after: u64,
    mut last: u64,
    selection: &Selection,
    limit: usize,
) -> Result<(Vec<Stored>, u64), Problem> {
    let (texts, mut found) = (members(selection), Vec::new());
    loop {
        let rows = store.search(chain, after, last, &texts).await?;
        let is_end = rows.len() <= PAGE_SIZE;
        for row in rows {
            let position = if chain.is_some() { row.seq } else { row.serial };
            if is_selected(&row.line, selection) {
                if found.len() == limit {
                    return Ok((found, position));
                }
                found.push(row);
            }
            last = position.saturating_sub(1);
        }
        if is_end {
            return Ok((found, after));
        }
    }
}

/// By period and by person. The rest is in [`members`].
fn is_selected(line: &str, Selection { since, until, person, approver, .. }: &Selection) -> bool {
    if since.or(*until).is_none() && person.as_ref().or(approver.as_ref()).is_none() {
        return true;
    }
    let payload = &serde_json::from_str::<Value>(line).unwrap_or_default()["payload"];
    let at: Timestamp = member(payload, "at").unwrap_or_default();
    let decided =
        |who: &ActorId| payload["approvers"].as_array().is_some_and(|all| all.iter().any(|it| it == who.as_str()));
    let acted =
        |who: &ActorId| ["requester", "resolver", "answerer", "actor"].iter().any(|part| payload[part] == who.as_str());
    since.is_none_or(|since| at >= since)
        && until.is_none_or(|until| at < until)
        && approver.as_ref().is_none_or(|who| decided(who) && payload["decision"] == "allow")
        && person.as_ref().is_none_or(|who| decided(who) || acted(who))
}

/// What a line must hold. Lines are canonical, and a quote inside a value is escaped, so no value can pass for a member.
fn members(Selection { call_id, task_id, tool, kind, person, approver, .. }: &Selection) -> Vec<String> {
    let wanted = [("call", json!(call_id)), ("task", json!(task_id)), ("tool", json!(tool)), ("kind", json!(kind))];
    let members =
        wanted.iter().filter(|(_, value)| !value.is_null()).map(|(name, value)| format!(r#""{name}":{value}"#));
    members.chain(person.iter().chain(approver).map(|who| json!(who).to_string())).collect()
}

/// Takes any line, since a damaged receipt is the one that people most need to see.
pub(crate) fn read(Stored { serial, chain, seq, line }: Stored) -> ReceiptRow {
    let parsed: Value = serde_json::from_str(&line).unwrap_or_default();
    let payload = &parsed["payload"];
    ReceiptRow {
        serial,
        session_id: session_of(&chain),
        seq,
        at: member(payload, "at"),
        kind: member(payload, "kind").unwrap_or_else(|| "unreadable".into()),
        task_id: member(payload, "task").or_else(|| member(&payload["facts"], "task_id")),
        call_id: member(payload, "call"),
        tool: member(payload, "tool"),
        summary: preview(&summarise(payload), MAX_SUMMARY_BYTES),
        signed: parsed["sig"].is_string(),
        line,
    }
}

fn member<'a, T: Deserialize<'a>>(object: &'a Value, name: &str) -> Option<T> {
    T::deserialize(&object[name]).ok()
}

fn summarise(payload: &Value) -> String {
    let text = |name: &str| plain(&payload[name]);
    let (tool, attempt) = (text("tool"), payload["attempt"].as_u64().unwrap_or(1));
    let call = if attempt > 1 { format!("{tool}, attempt {attempt},") } else { tool.clone() };
    match payload["kind"].as_str() {
        Some("decision") => summarise_decision(payload),
        Some("admission") => format!("{call} was admitted to run"),
        Some("outcome") => {
            let ended = if payload["is_error"] == true { "failed" } else { "succeeded" };
            format!("{call} {ended}{}", if payload["late"] == true { ", and reported late" } else { "" })
        }
        Some("doubt") => format!("{call} is in doubt: {}", text("cause").replace('_', " ")),
        Some("resolution") if payload["resolution"] == "retry" => format!("{} had {tool} retried", text("resolver")),
        Some("resolution") => format!("{} said that {call} {}", text("resolver"), text("resolution")),
        Some("question") => format!("{call} asked a person"),
        Some("answer") => format!("{} answered {tool}", text("answerer")),
        Some("expiry") => format!("No one answered {tool} in time"),
        Some("note") => {
            let facts = payload["facts"].as_object().into_iter().flatten();
            let facts: String = facts.map(|(name, value)| format!(", {name} {}", plain(value))).collect();
            format!("Noted for {}: {}{facts}", text("actor"), text("topic").replace('_', " "))
        }
        Some("boot") => {
            let authority = payload["authority"].as_str().map(|url| format!(", under the authority at {url}"));
            format!("Release {} started, as {}{}", text("release"), text("instance"), authority.unwrap_or_default())
        }
        Some("checkpoint") => match payload["heads"].as_object().map_or(0, |heads| heads.len()) {
            0 => "Signed the system chain".into(),
            1 => "Signed the latest receipts of 1 session".into(),
            sessions => format!("Signed the latest receipts of {sessions} sessions"),
        },
        Some(_) => "A kind of receipt that this release does not know".into(),
        None => "This line is not a receipt".into(),
    }
}

fn summarise_decision(payload: &Value) -> String {
    let [tool, decision, basis] = ["tool", "decision", "basis"].map(|name| plain(&payload[name]));
    let verdict = match decision.as_str() {
        "allow" => "allowed",
        "ask" => "held for approval",
        "deny" => "denied",
        other => other,
    };
    let approvers: Vec<_> = payload["approvers"].as_array().into_iter().flatten().map(plain).collect();
    if approvers.is_empty() {
        format!("{tool} was {verdict} ({basis})")
    } else {
        // The id of the approval or the grant tells a reader nothing.
        let how = basis.split(':').next().unwrap_or_default();
        format!("{tool} was {verdict} by {} ({how})", approvers.join(" and "))
    }
}

fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}
