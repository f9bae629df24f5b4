//! A task's progress, as A2A's stream of updates.

use axum::response::{Response, sse::Event};
use futures::{StreamExt, stream};
use schemas::{
    Timestamp,
    a2a::{Part, TaskState},
    task::Task,
};
use serde_json::{Value, json};

use super::{Fault, view};
use crate::{Caller, events, peers::progress::Progress};

impl Caller {
    /// It ends with the task, or when the task wants an answer. It stays open while a person decides on a call.
    pub(super) async fn stream(self, task: Task, id: Value) -> Response {
        let first = self.view(&task, false).await.map(|view| vec![json!({"task": view})]);
        let ids = json!({"taskId": task.id, "contextId": task.session_id});
        let update = move |kind: &str, fields: Value| {
            let mut update = ids.clone();
            update
                .as_object_mut()
                .zip(fields.as_object())
                .into_iter()
                .for_each(|(update, fields)| update.extend(fields.clone()));
            json!({kind: update})
        };
        let rest = stream::unfold((Some(self.follow(task)), false), move |(news, has_text)| {
            let (caller, update) = (self.clone(), update.clone());
            async move {
                let mut news = news?;
                let progress = news.recv().await?;
                let is_text = matches!(progress, Progress::Text(_));
                let (events, goes_on) = caller
                    .events(progress, has_text)
                    .await
                    .map_or_else(|fault| (Err(fault), false), |(it, on)| (Ok(it), on));
                let events =
                    events.map(|events| events.into_iter().map(|(kind, fields)| update(kind, fields)).collect());
                Some((events, (goes_on.then_some(news), has_text || is_text)))
            }
        });
        let envelopes = stream::iter([first]).chain(rest).flat_map(move |results: Result<Vec<Value>, Fault>| {
            stream::iter(match results {
                Ok(results) => {
                    results.into_iter().map(|result| json!({"jsonrpc": "2.0", "id": id, "result": result})).collect()
                }
                Err(fault) => vec![fault.envelope(&id)],
            })
        });
        events::respond_to_the_end(envelopes.map(|envelope| Event::default().json_data(envelope)))
    }

    /// With whether more follow.
    async fn events(&self, progress: Progress, has_text: bool) -> Result<(Vec<(&'static str, Value)>, bool), Fault> {
        let status = |status| ("statusUpdate", json!({"status": status}));
        Ok(match progress {
            Progress::Text(text) => {
                let working =
                    (!has_text).then(|| status(json!({"state": TaskState::Working, "timestamp": Timestamp::now()})));
                let piece =
                    json!({"artifact": {"artifactId": view::ANSWER, "parts": [Part::text(text)]}, "append": has_text});
                (working.into_iter().chain([("artifactUpdate", piece)]).collect(), true)
            }
            Progress::Waiting(task) => {
                (vec![status(self.status(&task).await)], view::state(&task) != TaskState::InputRequired)
            }
            Progress::Ended(task) => {
                // The answer takes the place of the pieces, which may hold remarks from along the way.
                let whole = self.artifacts(&task).await?.into_iter();
                let whole = whole.map(|artifact| ("artifactUpdate", json!({"artifact": artifact, "lastChunk": true})));
                (whole.chain([status(self.status(&task).await)]).collect(), false)
            }
            Progress::Lost(problem) => return Err(problem.into()),
        })
    }
}
