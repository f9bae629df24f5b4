//! A stand-in for a Qdrant server: its makers' embedded engine, behind the gRPC methods that Chancery calls.
//! It listens on the address that is its argument, and keeps nothing over a restart.

use std::{
    collections::HashMap,
    error::Error,
    sync::{Arc, Mutex},
};

use axum::{Router, extract::Request, routing::post};
use qdrant_client::qdrant as wire;
use qdrant_edge as edge;
use serde_json::{Value, json};
use tempfile::TempDir;
use tonic::Status;

type Collections = HashMap<String, (edge::EdgeShard, TempDir)>;
type Answer<T> = Result<T, Box<dyn Error>>;

#[tokio::main]
async fn main() -> Answer<()> {
    let listener = tokio::net::TcpListener::bind(std::env::args().nth(1).ok_or("give an address")?).await?;
    let methods = Methods { router: Router::new(), collections: Arc::default() }
        .with("Collections/CollectionExists", exists)
        .with("Collections/Create", create)
        .with("Collections/Delete", remove)
        .with("Points/CreateFieldIndex", index)
        .with("Points/Upsert", upsert)
        .with("Points/Delete", delete)
        .with("Points/Query", query)
        .with("Points/Count", count);
    Ok(axum::serve(listener, methods.router).await?)
}

struct Methods {
    router: Router,
    collections: Arc<Mutex<Collections>>,
}

impl Methods {
    fn with<Q, R>(self, name: &str, method: fn(&mut Collections, Q) -> Answer<R>) -> Self
    where
        Q: prost::Message + Default + 'static,
        R: prost::Message + 'static,
    {
        let collections = self.collections.clone();
        let service = tower::service_fn(move |request: tonic::Request<Q>| {
            let answer = method(&mut collections.lock().expect("no method panics"), request.into_inner());
            std::future::ready(
                answer.map(tonic::Response::new).map_err(|error| Status::invalid_argument(error.to_string())),
            )
        });
        let handler = move |request: Request| async move {
            tonic::server::Grpc::new(tonic_prost::ProstCodec::default()).unary(service, request).await
        };
        Self { router: self.router.route(&format!("/qdrant.{name}"), post(handler)), ..self }
    }
}

fn shard<'a>(all: &'a Collections, name: &str) -> Answer<&'a edge::EdgeShard> {
    Ok(&all.get(name).ok_or("no such collection")?.0)
}

/// The engine reads its operations as the server's REST API spells them.
fn update(all: &Collections, name: &str, operation: Value) -> Answer<wire::PointsOperationResponse> {
    shard(all, name)?.update(serde_json::from_value(operation)?)?;
    Ok(Default::default())
}

fn number(id: Option<wire::PointId>) -> Answer<u64> {
    match id.and_then(|id| id.point_id_options) {
        Some(wire::point_id::PointIdOptions::Num(number)) => Ok(number),
        _ => Err("only numbers are taken as ids".into()),
    }
}

fn exists(all: &mut Collections, request: wire::CollectionExistsRequest) -> Answer<wire::CollectionExistsResponse> {
    let exists = all.contains_key(&request.collection_name);
    Ok(wire::CollectionExistsResponse { result: Some(wire::CollectionExists { exists }), ..Default::default() })
}

fn create(all: &mut Collections, request: wire::CreateCollection) -> Answer<wire::CollectionOperationResponse> {
    let Some(wire::vectors_config::Config::Params(vectors)) = request.vectors_config.and_then(|it| it.config) else {
        return Err("only one unnamed vector is taken".into());
    };
    if all.contains_key(&request.collection_name) {
        return Err("the collection exists".into());
    }
    let distance = serde_json::from_value(vectors.distance().as_str_name().into())?;
    let vectors = edge::EdgeVectorParamsBuilder::new(vectors.size as usize, distance).build();
    let (config, folder) =
        (edge::EdgeConfigBuilder::new().vector(edge::DEFAULT_VECTOR_NAME, vectors).build(), TempDir::new()?);
    all.insert(request.collection_name, (edge::EdgeShard::new(folder.path(), config)?, folder));
    Ok(Default::default())
}

fn remove(all: &mut Collections, request: wire::DeleteCollection) -> Answer<wire::CollectionOperationResponse> {
    Ok(wire::CollectionOperationResponse {
        result: all.remove(&request.collection_name).is_some(),
        ..Default::default()
    })
}

fn index(all: &mut Collections, request: wire::CreateFieldIndexCollection) -> Answer<wire::PointsOperationResponse> {
    let kind = request.field_type().as_str_name().trim_start_matches("FieldType").to_lowercase();
    update(
        all,
        &request.collection_name,
        json!({"create_index": {"field_name": request.field_name, "field_schema": kind}}),
    )
}

fn upsert(all: &mut Collections, request: wire::UpsertPoints) -> Answer<wire::PointsOperationResponse> {
    let point = |point: wire::PointStruct| match point.vectors.and_then(|vectors| vectors.vectors_options) {
        Some(wire::vectors::VectorsOptions::Vector(wire::Vector {
            vector: Some(wire::vector::Vector::Dense(dense)),
            ..
        })) => Ok(json!({"id": number(point.id)?, "vector": dense.data, "payload": point.payload})),
        _ => Err("only dense vectors are taken".into()),
    };
    let points = request.points.into_iter().map(point).collect::<Answer<Vec<_>>>()?;
    update(all, &request.collection_name, json!({"upsert_points": {"points": points}}))
}

fn delete(all: &mut Collections, request: wire::DeletePoints) -> Answer<wire::PointsOperationResponse> {
    let Some(wire::points_selector::PointsSelectorOneOf::Points(list)) =
        request.points.and_then(|it| it.points_selector_one_of)
    else {
        return Err("only a list of ids is taken".into());
    };
    let ids = list.ids.into_iter().map(|id| number(Some(id))).collect::<Answer<Vec<_>>>()?;
    update(all, &request.collection_name, json!({"delete_points": {"ids": ids}}))
}

fn query(all: &mut Collections, request: wire::QueryPoints) -> Answer<wire::QueryResponse> {
    let Some(wire::query::Variant::Nearest(wire::VectorInput {
        variant: Some(wire::vector_input::Variant::Dense(dense)),
    })) = request.query.and_then(|query| query.variant)
    else {
        return Err("only the nearest to a dense vector are found".into());
    };
    let condition = |condition: wire::Condition| match condition.condition_one_of {
        Some(wire::condition::ConditionOneOf::Field(wire::FieldCondition {
            key,
            r#match: Some(wire::Match { match_value: Some(wire::r#match::MatchValue::Keywords(any)) }),
            ..
        })) => Ok(json!({"key": key, "match": {"any": any.strings}})),
        _ => Err("only a match of keywords is taken".into()),
    };
    let must = request.filter.unwrap_or_default().must.into_iter().map(condition).collect::<Answer<Vec<_>>>()?;
    let found = shard(all, &request.collection_name)?.query(edge::QueryRequest {
        prefetches: Vec::new(),
        query: Some(edge::ScoringQuery::Vector(edge::QueryEnum::Nearest(edge::NamedQuery {
            query: dense.data.into(),
            using: None,
        }))),
        filter: Some(serde_json::from_value(json!({ "must": must }))?),
        score_threshold: None,
        limit: request.limit.unwrap_or(10) as usize,
        offset: 0,
        params: None,
        with_vector: false.into(),
        with_payload: false.into(),
    })?;
    let scored = |point: edge::ScoredPoint| {
        let id: u64 = point.id.to_string().parse()?;
        Ok(wire::ScoredPoint { id: Some(id.into()), score: point.score, ..Default::default() })
    };
    Ok(wire::QueryResponse { result: found.into_iter().map(scored).collect::<Answer<_>>()?, ..Default::default() })
}

fn count(all: &mut Collections, request: wire::CountPoints) -> Answer<wire::CountResponse> {
    let count = shard(all, &request.collection_name)?.count(edge::CountRequest { filter: None, exact: true })? as u64;
    Ok(wire::CountResponse { result: Some(wire::CountResult { count }), ..Default::default() })
}
