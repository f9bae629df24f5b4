//! Times a search of 100,000 vectors in the default store, in pgvector, and in pgvector's HNSW index.
//!
//! `cargo run --release -p chancery-tests --example vectors`

use std::time::{Duration, Instant};

use chancery_tests::Postgres;
use kit::sql::Database;
use memory::{
    MIGRATIONS, Store,
    index::{Mirror, Pgvector, Probe, Resident, VectorChange, VectorIndex},
};
use rand::{RngExt, SeedableRng, rngs::StdRng};
use schemas::OrgId;

const VECTORS: usize = 100_000;
const DIMENSIONS: usize = 384;
const TOPICS: usize = 1000;
const QUERIES: usize = 200;
const NEAREST: usize = 10;
const MODEL: &str = "seeded";
const SHELF: &str = "all";
/// The whole table and its index fit, and the search may use both cores.
const TUNING: &str = "ALTER SYSTEM SET shared_buffers = '1GB'; ALTER SYSTEM SET maintenance_work_mem = '1GB'";

/// Of length 1. Two around one topic have a cosine of about 0.5, as sentences on one subject do.
fn around(topic: &[f32], random: &mut StdRng) -> Vec<f32> {
    let mut bell =
        || (0..4).map(|_| random.random_range(-1.0..1.0_f32)).sum::<f32>() / (DIMENSIONS as f32 * 4.0 / 3.0).sqrt();
    let vector: Vec<_> = topic.iter().map(|value| value + bell()).collect();
    let length = dot(&vector, &vector).sqrt();
    vector.iter().map(|value| value / length).collect()
}

fn dot(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn exact(vectors: &[Vec<f32>], query: &[f32]) -> Vec<i64> {
    let mut scored: Vec<_> = vectors.iter().map(|vector| dot(vector, query)).zip(0..).collect();
    scored.select_nth_unstable_by(NEAREST, |a, b| b.0.total_cmp(&a.0));
    scored[..NEAREST].iter().map(|&(_, entry)| entry).collect()
}

async fn measure(name: &str, index: &dyn VectorIndex, queries: &[(Probe, Vec<i64>)]) -> anyhow::Result<()> {
    let (org, shelves, mut times, mut found) = (OrgId::default(), [SHELF.to_owned()], Vec::<Duration>::new(), 0);
    let began = Instant::now();
    index.nearest(&org, &shelves, &queries[0].0, NEAREST).await?;
    let first = began.elapsed();
    for (query, truth) in queries {
        let began = Instant::now();
        let nearest = index.nearest(&org, &shelves, query, NEAREST).await?;
        times.push(began.elapsed());
        found += nearest.iter().filter(|(entry, _)| truth.contains(entry)).count();
    }
    times.sort();
    let (p50, p99, recall) = (times[QUERIES / 2], times[QUERIES * 99 / 100], found as f64 / (QUERIES * NEAREST) as f64);
    println!("{name:16} p50 {p50:.2?}  p99 {p99:.2?}  recall@{NEAREST} {recall:.3}  first search {first:.2?}");
    Ok(())
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let (mut random, org) = (StdRng::seed_from_u64(9), OrgId::default());
    let topics: Vec<_> = (0..TOPICS).map(|_| around(&[0.0; DIMENSIONS], &mut random)).collect();
    let mut draw = || around(&topics[random.random_range(0..TOPICS)], &mut random);
    let vectors: Vec<_> = (0..VECTORS).map(|_| draw()).collect();
    let queries = (0..QUERIES).map(|_| draw()).map(|vector| (exact(&vectors, &vector), vector));
    let queries: Vec<_> = queries.map(|(truth, vector)| (Probe { model: MODEL.into(), vector }, truth)).collect();

    let (folder, postgres) = (tempfile::tempdir()?, Postgres::start_with_pgvector().await);
    postgres.query(TUNING).await;
    postgres.restart().await;
    let database = Database::sqlite(&folder.path().join("memory.sqlite")).await?;
    database.migrate(MIGRATIONS).await?;
    let (store, pgvector) =
        (Store::new(database), |is_approximate| Pgvector::at(postgres.owner_url().into(), is_approximate));
    let scanned = pgvector(false);
    for batch in Vec::from_iter((0..).zip(vectors)).chunks(1000) {
        let placed = batch.iter().map(|(entry, vector)| (*entry, SHELF.to_owned(), Some(vector.clone())));
        let changes =
            placed.clone().map(|(entry, shelf, vector)| VectorChange { entry, org: org.clone(), shelf, vector });
        scanned.apply(&Vec::from_iter(changes)).await?;
        store.load_vectors(&org, MODEL, placed.collect()).await?;
    }
    postgres.query("VACUUM ANALYZE; CHECKPOINT").await;
    println!(
        "{}",
        postgres
            .query("SELECT current_setting('server_version'), extversion FROM pg_extension WHERE extname = 'vector'")
            .await
    );

    measure("default", &Resident::new(store), &queries).await?;
    measure("pgvector, exact", &scanned, &queries).await?;
    postgres.query("CREATE INDEX ON chancery_vectors USING hnsw (embedding vector_ip_ops); CHECKPOINT").await;
    measure("pgvector, HNSW", &pgvector(true), &queries).await
}
