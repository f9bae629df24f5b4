//! `chancery questions`.

use anyhow::Result;
use schemas::{
    QuestionId, SessionId,
    questions::{Question, QuestionStatus},
};
use serde_json::json;

use super::{
    Format,
    api::Api,
    describe::{self, field},
    one_of,
    table::{self, Cell},
};

const STATUSES: &[&str] = &["pending", "answered", "expired", "withdrawn"];

pub(crate) type Args = super::Filtered<Action, Filter>;

#[derive(clap::Subcommand)]
pub(crate) enum Action {
    /// List the questions that wait for an answer, newest first
    List(Filter),
    /// Show a question in full, with its choices
    Show { id: QuestionId },
    /// Answer a question, and let its task go on
    Answer {
        id: QuestionId,
        /// The words of a choice, or any others
        #[arg(required = true, allow_negative_numbers = true)]
        text: Vec<String>,
    },
}

#[derive(Default, PartialEq, clap::Args)]
pub(crate) struct Filter {
    /// Only questions with this status [default: pending]
    #[arg(long, value_parser = one_of::<QuestionStatus>(STATUSES))]
    status: Option<QuestionStatus>,
    /// Questions of every status
    #[arg(long, short, conflicts_with = "status")]
    all: bool,
    /// Only this session's questions
    #[arg(long, short, value_name = "ID")]
    session: Option<SessionId>,
    /// At most this many
    #[arg(long, short = 'n', value_name = "N")]
    limit: Option<usize>,
}

pub(super) async fn run(args: Args, api: &Api) -> Result<()> {
    let (action, format) = args.or_list(Action::List)?;
    match action {
        Action::List(filter) => list(api, filter, format).await,
        Action::Show { id } => {
            let question: Question = api.get(&format!("/v1/questions/{id}")).await?;
            format.print(&question, || {
                describe::question(&question, false)
                    + &field("status", describe::answer(&question))
                    + &field("requester", &question.requester)
                    + &field("task", &question.task_id)
                    + &field("session", &question.session_id)
            })
        }
        Action::Answer { id, text } => {
            let body = json!({ "answer": text.join(" ") });
            let question: Question = api.post(&format!("/v1/questions/{id}"), &body).await?;
            format.print(&question, || format!("{}\n", describe::answer(&question)))
        }
    }
}

async fn list(api: &Api, filter: Filter, format: Format) -> Result<()> {
    let status = (!filter.all).then(|| filter.status.unwrap_or(QuestionStatus::Pending).to_string());
    let none = status.as_ref().map_or("No questions.".into(), |status| format!("No {status} questions."));
    let query = [("status", status), ("session_id", filter.session.map(|session| session.to_string()))];
    let questions: Vec<Question> = api.list("/v1/questions", &query, filter.limit).await?;
    table::print(&questions, format.json, &none, ["ID", "STATUS", "ASKED", "QUESTION"], |question| {
        [
            Cell::new(&question.id),
            Cell::styled(describe::question_style(question.status), question.status),
            Cell::time(question.created_at),
            Cell::prose(&question.text),
        ]
    })
}
