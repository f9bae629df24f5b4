//! The default vector index: the SQL rows, held in this process at a byte for each dimension, and scanned whole.

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, HashMap},
    sync::Arc,
};

use async_trait::async_trait;
use schemas::{OrgId, Problem};
use tokio::sync::{Mutex, RwLock};

use super::{Probe, VectorChange, VectorIndex};
use crate::store::Store;

/// Filled at its first search. Each search first reads what any replica has changed since.
pub struct Resident {
    store: Store,
    /// The model that is held, and the last revision.
    cursor: Arc<Mutex<(String, i64)>>,
    racks: Arc<RwLock<HashMap<(OrgId, String), Rack>>>,
}

/// One shelf's vectors, end to end.
#[derive(Default)]
struct Rack {
    entries: Vec<(i64, f32)>,
    codes: Vec<i8>,
    places: HashMap<i64, usize>,
}

impl Resident {
    pub fn new(store: Store) -> Self {
        Self { store, cursor: Arc::default(), racks: Arc::default() }
    }

    /// Drops what has been forgotten, if anything is held.
    pub(crate) async fn refresh(&self) -> Result<(), Problem> {
        let model = self.cursor.lock().await.0.clone();
        if model.is_empty() { Ok(()) } else { self.catch_up(&model).await }
    }

    async fn catch_up(&self, model: &str) -> Result<(), Problem> {
        let mut cursor = self.cursor.lock().await;
        if cursor.0 != model {
            self.racks.write().await.clear();
            *cursor = (model.into(), 0);
        }
        while let changes @ [.., (last, _)] = &*self.store.vector_changes(model, cursor.1).await? {
            let mut racks = self.racks.write().await;
            for (_, VectorChange { entry, org, shelf, vector }) in changes {
                let rack = racks.entry((org.clone(), shelf.clone())).or_default();
                rack.remove(*entry);
                vector.iter().for_each(|vector| rack.push(*entry, vector));
            }
            cursor.1 = *last;
        }
        Ok(())
    }
}

#[async_trait]
impl VectorIndex for Resident {
    async fn nearest(
        &self,
        org: &OrgId,
        shelves: &[String],
        query: &Probe,
        limit: usize,
    ) -> Result<Vec<(i64, f32)>, Problem> {
        self.catch_up(&query.model).await?;
        let keys: Vec<_> = shelves.iter().map(|shelf| (org.clone(), shelf.clone())).collect();
        let (racks, query) = (self.racks.clone().read_owned().await, query.vector.clone());
        let scan = move || nearest(keys.iter().filter_map(|key| racks.get(key)), &query, limit);
        tokio::task::spawn_blocking(scan).await.map_err(Problem::internal)
    }
}

impl Rack {
    fn width(&self) -> usize {
        self.codes.len().checked_div(self.entries.len()).unwrap_or(0)
    }

    fn push(&mut self, entry: i64, vector: &[f32]) {
        if self.entries.is_empty() || self.width() == vector.len() {
            let (codes, scale) = quantised(vector, i8::MAX.into());
            self.places.insert(entry, self.entries.len());
            self.entries.push((entry, scale));
            self.codes.extend(codes.map(|code| code as i8));
        }
    }

    /// The last one takes its place.
    fn remove(&mut self, entry: i64) {
        let Some(place) = self.places.remove(&entry) else { return };
        let (width, last) = (self.width(), self.entries.len() - 1);
        self.codes.copy_within(last * width.., place * width);
        self.codes.truncate(last * width);
        self.entries.swap_remove(place);
        self.places.extend(self.entries.get(place).map(|&(moved, _)| (moved, place)));
    }
}

/// Whole numbers of at most `range`, and what one of them stands for.
fn quantised(vector: &[f32], range: f32) -> (impl Iterator<Item = f32>, f32) {
    let scale = vector.iter().fold(f32::MIN_POSITIVE, |most, value| value.abs().max(most)) / range;
    (vector.iter().map(move |value| (value / scale).round()), scale)
}

fn nearest<'a>(racks: impl Iterator<Item = &'a Rack>, query: &[f32], limit: usize) -> Vec<(i64, f32)> {
    // Within this range, the products of 16,000 dimensions fit in 32 bits.
    let (codes, query_scale) = quantised(query, 1023.0);
    let query: Vec<_> = codes.map(|code| code as i16).collect();
    let mut best = BinaryHeap::with_capacity(limit + 1);
    for rack in racks.filter(|rack| !query.is_empty() && rack.width() == query.len()) {
        for (codes, &(entry, scale)) in rack.codes.chunks_exact(query.len()).zip(&rack.entries) {
            let product =
                codes.iter().zip(&query).fold(0_i32, |sum, (&a, &b)| sum.wrapping_add(i32::from(a) * i32::from(b)));
            let found = Reverse(((product as f32 * scale * query_scale * MILLION) as i32, entry));
            if best.len() < limit {
                best.push(found);
            } else if let Some(mut worst) = best.peek_mut().filter(|worst| found < **worst) {
                *worst = found;
            }
        }
    }
    best.into_sorted_vec()
        .into_iter()
        .map(|Reverse((millionths, entry))| (entry, millionths as f32 / MILLION))
        .collect()
}

const MILLION: f32 = 1e6;

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, option, prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 128, rng_seed: RngSeed::Fixed(9), ..ProptestConfig::default() })]

        #[test]
        fn a_rack_finds_what_a_plain_map_of_its_changes_would(
            changes in vec((0..20_i64, option::of(vec(-0.5..0.5_f32, 4))), 0..80),
            query in vec(-0.5..0.5_f32, 4),
        ) {
            let (mut rack, mut plain) = (Rack::default(), HashMap::new());
            for (entry, vector) in changes {
                rack.remove(entry);
                plain.remove(&entry);
                if let Some(vector) = vector {
                    rack.push(entry, &vector);
                    plain.insert(entry, vector.iter().zip(&query).map(|(a, b)| a * b).sum::<f32>());
                }
            }
            let mut exact: Vec<_> = plain.values().copied().collect();
            exact.sort_by(|a, b| b.total_cmp(a));
            let found = nearest([&rack].into_iter(), &query, 5);
            prop_assert_eq!(found.len(), exact.len().min(5));
            for ((entry, cosine), exact) in found.into_iter().zip(exact) {
                prop_assert!((cosine - plain[&entry]).abs() < 0.01 && (cosine - exact).abs() < 0.01);
            }
        }
    }
}
