//! Vectors in Qdrant: one collection, in which a payload index keeps the shelves apart.

use std::collections::HashMap;

use async_trait::async_trait;
use qdrant_client::{
    QdrantError,
    qdrant::{
        Condition, CreateCollectionBuilder, CreateFieldIndexCollectionBuilder, DeletePointsBuilder, Distance,
        FieldType, Filter, PointStruct, PointsIdsList, QueryPointsBuilder, UpsertPointsBuilder, Value,
        VectorParamsBuilder, point_id::PointIdOptions,
    },
};
use schemas::{OrgId, Problem};
use secrecy::ExposeSecret;

use super::{Mirror, PATIENCE, Probe, Server, VectorChange, VectorIndex, key, outage};

const SHELF: &str = "shelf";

pub(super) struct Qdrant {
    client: qdrant_client::Qdrant,
    collection: String,
}

impl Qdrant {
    pub(super) fn new(server: &Server) -> anyhow::Result<Self> {
        let key = server.secret.as_ref().map(|key| key.expose_secret().to_owned());
        let client = qdrant_client::Qdrant::from_url(server.url.as_str())
            .api_key(key)
            .timeout(PATIENCE)
            .connect_timeout(PATIENCE);
        // The check blocks, and writes to standard output.
        Ok(Self { client: client.skip_compatibility_check().build()?, collection: server.name.clone() })
    }

    async fn create(&self, dimensions: usize) -> Result<(), QdrantError> {
        let vectors = VectorParamsBuilder::new(dimensions as u64, Distance::Cosine);
        self.client.create_collection(CreateCollectionBuilder::new(&self.collection).vectors_config(vectors)).await?;
        let index = CreateFieldIndexCollectionBuilder::new(&self.collection, SHELF, FieldType::Keyword);
        self.client.create_field_index(index.wait(true)).await.map(drop)
    }
}

fn failed(error: QdrantError) -> Problem {
    outage("Qdrant", error)
}

#[async_trait]
impl VectorIndex for Qdrant {
    async fn nearest(
        &self,
        org: &OrgId,
        shelves: &[String],
        query: &Probe,
        limit: usize,
    ) -> Result<Vec<(i64, f32)>, Problem> {
        let shelves = Condition::matches(SHELF, Vec::from_iter(shelves.iter().map(|shelf| key(org, shelf))));
        let request =
            QueryPointsBuilder::new(&self.collection).query(query.vector.clone()).filter(Filter::must([shelves]));
        let points = match self.client.query(request.limit(limit as u64)).await {
            Ok(found) => found.result,
            Err(_) if !self.is_filled().await? => Vec::new(),
            Err(error) => return Err(failed(error)),
        };
        let found = points.into_iter().filter_map(|point| match point.id?.point_id_options? {
            PointIdOptions::Num(entry) => Some((entry as i64, point.score)),
            PointIdOptions::Uuid(_) => None,
        });
        Ok(found.collect())
    }
}

#[async_trait]
impl Mirror<VectorChange> for Qdrant {
    async fn is_filled(&self) -> Result<bool, Problem> {
        self.client.collection_exists(&self.collection).await.map_err(failed)
    }

    async fn clear(&self) -> Result<(), Problem> {
        if self.is_filled().await? {
            self.client.delete_collection(&self.collection).await.map_err(failed)?;
        }
        Ok(())
    }

    async fn apply(&self, changes: &[VectorChange]) -> Result<(), Problem> {
        if !self.is_filled().await? {
            let Some(vector) = changes.iter().find_map(|change| change.vector.as_ref()) else { return Ok(()) };
            self.create(vector.len()).await.map_err(failed)?;
        }
        let (mut points, mut ids) = (Vec::new(), Vec::new());
        for VectorChange { entry, org, shelf, vector } in changes {
            let payload = HashMap::from([(SHELF, Value::from(key(org, shelf)))]);
            match vector {
                Some(vector) => points.push(PointStruct::new(*entry as u64, vector.clone(), payload)),
                None => ids.push((*entry as u64).into()),
            }
        }
        if !ids.is_empty() {
            let removal = DeletePointsBuilder::new(&self.collection).points(PointsIdsList { ids });
            self.client.delete_points(removal.wait(true)).await.map_err(failed)?;
        }
        if !points.is_empty() {
            self.client
                .upsert_points(UpsertPointsBuilder::new(&self.collection, points).wait(true))
                .await
                .map_err(failed)?;
        }
        Ok(())
    }
}
