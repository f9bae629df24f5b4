//! One model call, in as many attempts as it takes.

use std::sync::Arc;

use bus::Request;
use schemas::{
    Problem,
    llm::{Complete, Completion},
    models::{GetTraits, Traits},
};

use crate::{Llm, attempt::attempt, estimate};

pub(crate) async fn get_traits(llm: Arc<Llm>, _: Request<GetTraits>) -> Result<Traits, Problem> {
    Ok(Traits { context_tokens: llm.settings.context_tokens, ..Traits::default() })
}

pub(crate) async fn complete(llm: Arc<Llm>, request: Request<Complete>) -> Result<Completion, Problem> {
    if let Some(context_tokens) = llm.settings.context_tokens {
        estimate::check_fit(&request.body, context_tokens)?;
    }
    // No one reads this, unless the notice of abandonment was false; then the caller asks again.
    let abandoned = || Problem::unavailable("the model call was abandoned");
    let mut retry = 0;
    loop {
        let failure = match attempt(&llm, &request).await.ok_or_else(abandoned)? {
            Ok(completion) => return Ok(completion),
            Err(failure) => failure,
        };
        let Some(pause) = failure.pause(retry, rand::random()).filter(|_| retry < llm.settings.retries) else {
            tracing::warn!(task = %request.body.task_id, attempts = u16::from(retry) + 1, "{failure}");
            return Err(failure.into());
        };
        tracing::debug!(task = %request.body.task_id, ?pause, "trying again: {failure}");
        request.abandoned.run_until_cancelled(tokio::time::sleep(pause)).await.ok_or_else(abandoned)?;
        retry += 1;
    }
}
