//! Exports, a page at a time. The last page runs up to a head that was current when it was read, and seals it.

use schemas::{
    Code, Context, Problem, SessionId, Timestamp,
    access::Right,
    receipts::{ExportPage, ExportReceipts},
};

use crate::{
    Receipts,
    clerk::Covered,
    format::{SYSTEM_CHAIN, chain_name},
};

/// About half of what one bus message holds.
const PAGE_LINES: u64 = 500;

impl Receipts {
    /// A whole chain is exported or checked, or none of it. All of them together are for those who oversee.
    pub(crate) async fn require_sight(&self, caller: &Context, session: Option<&SessionId>) -> Result<(), Problem> {
        let Some(session) = session.filter(|_| caller.circles().is_some()) else { return caller.require(Right::Audit) };
        let chain = chain_name(Some(session));
        self.store.seen_by(caller).head(&chain).await?.map(drop).ok_or_else(|| no_receipts(&chain))
    }

    /// A cursor says only where to go on. It cannot choose what is sealed, so no one can get an old head signed anew.
    pub(crate) async fn export(&self, context: &Context, request: &ExportReceipts) -> Result<ExportPage, Problem> {
        let bad_cursor = |_| Problem::invalid("`cursor` is not the `next` of an earlier page");
        let after: u64 = request.cursor.as_deref().map_or(Ok(0), str::parse).map_err(bad_cursor)?;
        if !request.selection.is_empty() {
            return self.slice(context, request, after).await;
        }
        let chain = request.session_id.as_ref().map(|id| chain_name(Some(id)));
        let (store, chain) = (self.store.org(&context.org), chain.as_deref());

        let page_end = after.saturating_add(PAGE_LINES);
        let lines = store.lines(chain, after, page_end).await?;
        if lines.len() as u64 == PAGE_LINES {
            return Ok(page(lines, Some(page_end)));
        }
        let (last, head, now) = match chain {
            Some(chain) => {
                let now = Timestamp::now();
                let head = store.head(chain).await?.ok_or_else(|| no_receipts(chain))?;
                (head.seq, head, now)
            }
            None => self.checkpoint(context).await.map(|Covered { serial, head, at }| (serial, head, at))?,
        };
        // Far from the end, a short page means that rows are missing. The rest must still come a page at a time.
        if last > page_end.saturating_add(PAGE_LINES) {
            return Ok(page(store.lines(chain, after, page_end).await?, Some(page_end)));
        }
        let mut lines = store.lines(chain, after, last).await?;
        lines.push(self.author.pen(&context.org, now).seal(chain.unwrap_or(SYSTEM_CHAIN), head));
        Ok(page(lines, None))
    }
}

fn no_receipts(chain: &str) -> Problem {
    Problem::new(Code::NotFound, format!("there are no receipts for {chain}"))
}

pub(crate) fn page(lines: Vec<String>, next: Option<u64>) -> ExportPage {
    ExportPage { lines: lines.into_iter().map(|line| line + "\n").collect(), next: next.map(|last| last.to_string()) }
}
