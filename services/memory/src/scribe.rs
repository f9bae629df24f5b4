//! Asking a model about memories, under the same policies and budgets as a turn.

use schemas::{
    Context, Problem, SessionId, TaskId,
    llm::{Complete, Purpose},
    memory::PastTurn,
    perimeter::Labels,
};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{Keeper, PATIENCE};

pub(crate) struct Commission<'a> {
    pub(crate) context: &'a Context,
    /// Whose cost it is, and whose model it goes to.
    pub(crate) turn: Option<&'a PastTurn>,
    pub(crate) instruction: String,
    pub(crate) material: Value,
    pub(crate) labels: Labels,
}

impl Keeper {
    /// The items of the list `field` in the model's reply, without those that are not what was asked for.
    pub(crate) async fn commission<T: DeserializeOwned>(
        &self,
        work: Commission<'_>,
        field: &str,
    ) -> Result<Vec<T>, Problem> {
        let Commission { context, turn, instruction, material, labels } = work;
        let request = Complete {
            session_id: turn.map_or_else(SessionId::generate, |turn| turn.session_id.clone()),
            task_id: turn.map_or_else(TaskId::generate, |turn| turn.task_id.clone()),
            model: self.config.memory.model.clone().or_else(|| turn?.model.clone()),
            agent: turn.map(|turn| turn.agent.clone()),
            labels,
            ..Complete::aside(Purpose::Memory, instruction, &material)
        };
        Ok(items(&self.bus.call(context, &request, PATIENCE).await?.text, field))
    }
}

fn items<T: DeserializeOwned>(reply: &str, field: &str) -> Vec<T> {
    let list = schemas::text::json_objects(reply).find_map(|object| object[field].as_array().cloned());
    list.into_iter().flatten().filter_map(|item| T::deserialize(item).ok()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_is_found_in_whatever_surrounds_it() {
        for reply in [r#"{"n": [1, "two", 3]}"#, "Sure {here}:\n```json\n{\"n\": [1, 3]}\n``` {}"] {
            assert_eq!(items::<u8>(reply, "n"), [1, 3]);
        }
        assert!(["", "None.", r#"{"n": [1"#, r#"{"m": [1]}"#].iter().all(|reply| items::<u8>(reply, "n").is_empty()));
    }
}
