//! Whether each model answers, with the key and the address that `llm` would use.

use futures::future::join_all;
use kit::config::{Config, variable};

use super::{Finding, Status};

const REMEDY: &str = "Correct the model's table in the configuration, or run `chancery init`.";

pub(super) async fn check(config: &Config) -> Vec<Finding> {
    match llm::model_names(config, &variable) {
        Ok(names) => join_all(names.iter().map(|name| check_one(config, name))).await,
        Err(error) => vec![Finding::new("models", Status::Failed, format!("{error:#}")).remedy(REMEDY)],
    }
}

async fn check_one(config: &Config, name: &str) -> Finding {
    let check = format!("models.{name}");
    match llm::try_model(config, name, &variable).await {
        Ok(trial) => {
            Finding::new(check, Status::Ok, format!("{}: answered in {:.1?}", trial.description, trial.elapsed))
        }
        Err(error) => Finding::new(check, Status::Failed, format!("{error:#}")).remedy(REMEDY),
    }
}
