//! Vectors for texts, a batch at a time. Each attempt is reserved, limited and recorded as any model call is.

use std::sync::Arc;

use bus::Request;
use schemas::{
    Problem,
    embeddings::{Embed, Embeddings},
    llm::Purpose,
    policy::Setting,
    task::Usage,
};

use crate::{
    Llm,
    budgets::Worst,
    completion::abandoned,
    estimate,
    failure::Failure,
    meter::Meter,
    models::Model,
    prices::Cache,
    providers::embeddings::{BATCH, Embedder},
    safeguards,
    store::Payer,
};

struct Job<'a> {
    llm: &'a Llm,
    request: &'a Request<Embed>,
    model: &'a Model,
    embedder: &'a Embedder,
}

type Embedded = (Vec<Vec<f32>>, Usage);

pub(crate) async fn embed(llm: Arc<Llm>, mut request: Request<Embed>) -> Result<Embeddings, Problem> {
    request.body.validate()?;
    safeguards::clean_texts(&llm, &request.context, &mut request.body.texts).await?;
    let own = llm.own_models(&request.context).await?;
    let model = own.in_place_of(llm.models.embedder(request.body.model.as_deref())?);
    let embedder = model.embedder.as_ref().ok_or_else(|| Problem::internal("an embeddings model has no driver"))?;
    let job = Job { llm: &llm, request: &request, model, embedder };
    let mut whole = Embeddings { model: model.settings.name.clone(), vectors: Vec::new(), usage: Usage::default() };
    for texts in request.body.texts.chunks(BATCH) {
        let (vectors, usage) = job.batch(texts).await?;
        whole.vectors.extend(vectors);
        whole.usage += usage;
    }
    Ok(whole)
}

impl Job<'_> {
    async fn batch(&self, texts: &[String]) -> Result<Embedded, Problem> {
        let mut retry = 0;
        loop {
            let failure = match self.attempt(texts).await? {
                Ok(embedded) => return Ok(embedded),
                Err(failure) => failure,
            };
            let pause = failure.pause(retry, rand::random()).filter(|_| retry < self.model.settings.retries);
            let pause = pause.ok_or(failure)?;
            self.request.abandoned.run_until_cancelled(tokio::time::sleep(pause)).await.ok_or_else(abandoned)?;
            retry += 1;
        }
    }

    async fn attempt(&self, texts: &[String]) -> Result<Result<Embedded, Failure>, Problem> {
        let Request { context, body, abandoned: gone, .. } = self.request;
        let guess = estimate::tokens(texts.iter().map(String::len).sum());
        let (payer, worst) = (Payer::new(context), Worst::embedding(texts));
        let _slot =
            gone.run_until_cancelled(self.model.gate.enter(&context.org, guess)).await.ok_or_else(abandoned)??;
        let (guard, setting) = (self.llm.guards.of(&context.org).await?, Setting::new(context, []));
        safeguards::check(&guard, &setting, &self.model.settings.name, &body.labels, &[])?;
        let mut meter = Meter::open(self.llm, self.model, payer, Purpose::Embedding, worst, gone).await?;
        meter.begin();
        let dimensions = body.dimensions.map(u32::from).or(self.model.settings.dimensions);
        let ended = gone.run_until_cancelled(self.embedder.embed(texts, dimensions)).await;
        let used = |reported: Option<u64>| Usage {
            input_tokens: reported.unwrap_or(guess),
            output_tokens: 0,
            model_calls: 1,
            estimated: reported.is_none(),
        };
        let usage = match &ended {
            Some(Ok(batch)) => used(batch.tokens),
            Some(Err(failure)) if failure.is_free() => Usage::default(),
            Some(Err(_)) | None => used(None),
        };
        meter.close(ended.as_ref().map(|ended| ended.as_ref().map(drop)), usage, Cache::default()).await;
        Ok(ended.ok_or_else(abandoned)?.map(|batch| (batch.vectors, usage)))
    }
}
