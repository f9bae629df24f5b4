//! Tasks, filtered and a page at a time.

use std::time::Duration;

use askama::Template;
use axum::response::Response;
use jiff::{civil::Date, tz::TimeZone};
use schemas::{
    Page, PageRequest, SessionId, TaskId, Timestamp,
    session::{BrowseTasks, GetTask, ListTasks, TaskRow},
    task::TaskStatus,
};
use serde::Deserialize;
use url::form_urlencoded::Serializer;

use crate::{
    frame::Section,
    input::{Query, unless_blank},
    show,
    visitor::Visitor,
};

const STATUSES: [(TaskStatus, &str); 7] = [
    (TaskStatus::Queued, "Queued"),
    (TaskStatus::Running, "Running"),
    (TaskStatus::AwaitingApproval, "Awaiting approval"),
    (TaskStatus::NeedsReview, "Needs review"),
    (TaskStatus::Completed, "Completed"),
    (TaskStatus::Failed, "Failed"),
    (TaskStatus::Cancelled, "Cancelled"),
];

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Filter {
    #[serde(deserialize_with = "unless_blank")]
    search: Option<String>,
    #[serde(deserialize_with = "unless_blank")]
    status: Option<TaskStatus>,
    #[serde(deserialize_with = "unless_blank")]
    session_id: Option<SessionId>,
    #[serde(deserialize_with = "unless_blank")]
    from: Option<Date>,
    /// This day is included.
    #[serde(deserialize_with = "unless_blank")]
    to: Option<Date>,
    #[serde(deserialize_with = "unless_blank")]
    cursor: Option<String>,
}

impl Filter {
    fn request(&self) -> BrowseTasks {
        let filter = ListTasks {
            status: self.status,
            session_id: self.session_id.clone(),
            search: self.search.clone(),
            since: self.from.map(midnight),
            until: self.to.map(|day| midnight(day) + Duration::from_hours(24)),
            page: PageRequest { cursor: self.cursor.clone() },
        };
        BrowseTasks { filter }
    }

    fn filled(&self) -> impl Iterator<Item = (&'static str, String)> {
        let fields = [
            ("search", self.search.clone()),
            ("status", self.status.map(|status| status.to_string())),
            ("session_id", self.session_id.as_ref().map(ToString::to_string)),
            ("from", self.from.map(|day| day.to_string())),
            ("to", self.to.map(|day| day.to_string())),
        ];
        fields.into_iter().filter_map(|(name, value)| Some((name, value?)))
    }

    fn is_set(&self) -> bool {
        self.filled().next().is_some()
    }

    fn value(&self, field: &str) -> String {
        self.filled().find(|(name, _)| *name == field).map(|(_, value)| value).unwrap_or_default()
    }

    fn link(&self, cursor: Option<&String>) -> String {
        let cursor = cursor.map(|cursor| ("cursor", cursor.clone()));
        format!("tasks?{}", Serializer::new(String::new()).extend_pairs(self.filled().chain(cursor)).finish())
    }
}

fn midnight(day: Date) -> Timestamp {
    // A day beyond the clock's range is before or after every task.
    let beyond = if day.year() < 0 { 0 } else { i64::MAX };
    Timestamp::from_millis(
        day.to_zoned_datetime(TimeZone::UTC).map_or(beyond, |start| start.timestamp().as_millisecond()),
    )
}

#[derive(Template)]
#[template(path = "tasks/list.html")]
struct List {
    filter: Filter,
    tasks: Page<TaskRow>,
}

pub(super) async fn page(visitor: Visitor, Query(filter): Query<Filter>) -> Response {
    // A task's id, pasted from a log or a receipt, leads straight to it. Plain words can be ids too, so they do not.
    let pasted =
        filter.search.as_ref().filter(|text| text.starts_with("tsk_")).and_then(|id| id.parse::<TaskId>().ok());
    if let Some(id) = pasted
        && let Ok(task) = visitor.read(&GetTask { id }).await
    {
        return visitor.redirect(&format!("tasks/{}", task.id));
    }
    let list = async { Ok(List { tasks: visitor.read(&filter.request()).await?, filter }) };
    visitor.show(Section::TASKS, "Tasks", list).await
}
