//! What model calls used and cost, over a span of time.

use std::{cmp::Reverse, collections::BTreeMap, sync::Arc};

use bus::Request;
use schemas::{
    Problem, Timestamp,
    llm::{GetSpend, ModelSpend, Spend, SpendBucket, Tally},
};

use crate::Llm;

pub(crate) async fn get_spend(llm: Arc<Llm>, request: Request<GetSpend>) -> Result<Spend, Problem> {
    let span = request.body.span;
    let starts = span.starts(Timestamp::now());
    let cells = llm.store.of(&request.context).cells(starts[0], span.bucket_millis()).await?;

    let mut buckets: Vec<_> = starts.into_iter().map(|start| SpendBucket { start, tally: Tally::default() }).collect();
    let (mut total, mut models) = (Tally::default(), BTreeMap::<_, Tally>::new());
    for cell in cells {
        // A replica whose clock runs ahead writes to a bucket that has not begun here.
        let Some(bucket) = buckets.iter_mut().rfind(|bucket| bucket.start <= cell.start) else { continue };
        for sum in [&mut bucket.tally, &mut total, models.entry(cell.model).or_default()] {
            *sum += cell.tally;
        }
    }
    let mut models: Vec<_> = models.into_iter().map(|(model, tally)| ModelSpend { model, tally }).collect();
    models.sort_by_key(|model| Reverse(model.tally.known_cost));
    Ok(Spend { total, buckets, models })
}
