//! The end of a call. Its row, its sums and the release of its reservation are one transaction.

use std::collections::HashSet;

use kit::{
    batch::Commit,
    params, sql,
    sql::{Database, Transaction},
};
use schemas::{MessageId, Problem};

use super::{
    Entry, Payer, reservations,
    spending::Changes,
    tallies::{self, Share},
};

#[derive(Clone)]
pub(super) enum Job {
    /// Writes the row of a call that had no reservation.
    Record(Box<Entry>),
    /// Writes the row, in place of the call's reservation.
    Settle(Box<Entry>),
    /// Gives back the reservation of a call that was never sent.
    Release(MessageId),
    /// The call goes on. This shares the writer so that one replica never locks its reservations in two orders.
    Renew(MessageId),
}

pub(super) struct Writer(pub Database);

impl Commit for Writer {
    type Job = Job;
    /// Whether the job wrote a row.
    type Output = bool;

    /// A job is offered again after a commit of unknown outcome, and two replicas may settle one lost call. So only
    /// the rows that are new are added up, and only the reservations that were there are taken off.
    async fn commit(&self, jobs: &[Job]) -> Result<Vec<bool>, Problem> {
        let (mut entries, mut ended, mut renewed) = (Vec::new(), Vec::new(), Vec::new());
        for job in jobs {
            match job {
                Job::Record(entry) => entries.push(&**entry),
                Job::Settle(entry) => {
                    entries.push(entry);
                    ended.push(&entry.message_id);
                }
                Job::Release(id) => ended.push(id),
                Job::Renew(id) => renewed.push(id),
            }
        }
        let mut tx = self.0.begin().await?;
        reservations::renew(&mut tx, &renewed).await?;
        let reserved = reservations::remove(&mut tx, &ended).await?;
        let new = insert(&mut tx, entries).await?;

        let mut changes = Changes::default();
        reserved.iter().for_each(|worst| changes.release(worst));
        for entry in &new {
            // The day whose budget made room for the call pays for it, even if it ends in the next.
            let worst = reserved.iter().find(|worst| worst.message_id == entry.message_id);
            changes.charge(entry, worst.map_or(entry.ended_at, |worst| worst.started_at));
        }
        changes.apply(&mut tx).await?;
        tx.commit().await?;
        let wrote = |job: &Job| match job {
            Job::Record(entry) | Job::Settle(entry) => new.iter().any(|new| std::ptr::eq(*new, &**entry)),
            Job::Release(_) | Job::Renew(_) => false,
        };
        Ok(jobs.iter().map(wrote).collect())
    }
}

/// Returns the entries that had no row yet.
async fn insert<'a>(tx: &mut Transaction, mut entries: Vec<&'a Entry>) -> Result<Vec<&'a Entry>, Problem> {
    if entries.is_empty() {
        return Ok(entries);
    }
    let insert = sql!(Entry::INSERT).rows(entries.iter().map(|entry| entry.row()));
    let inserted = tx.fetch_all(insert.and("ON CONFLICT DO NOTHING RETURNING message_id", params![])).await?;
    let mut new: HashSet<_> = inserted.iter().map(|row| row.text("message_id")).collect::<Result<_, _>>()?;
    entries.retain(|entry| new.remove(entry.message_id.as_str()));
    if !entries.is_empty() {
        let shares: Vec<_> = entries.iter().map(|entry| share(entry)).collect();
        tx.execute(tallies::add(&Vec::from_iter(&shares))).await?;
    }
    Ok(entries)
}

fn share(entry: &Entry) -> Share {
    let Payer { org, actor, agent, .. } = entry.payer.clone();
    Share { org, actor, agent, model: entry.model.clone(), at: entry.ended_at, tally: entry.tally() }
}
