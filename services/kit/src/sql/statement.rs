//! Statements, their parameters and their rows.

use std::{
    borrow::Cow,
    fmt::{Display, Write as _},
    str::FromStr,
};

use schemas::{
    ActorId, ApprovalId, ArtifactId, Audience, CallId, CollectionId, Context, Digest, DocumentId, EdgeId, EvaluationId,
    GrantId, GroupId, IncidentId, InstanceId, KeyId, LinkId, MemoryId, MessageId, NodeId, NoticeId, OrgId, PassageId,
    PolicyName, Problem, RunId, ScheduleId, ServerName, SessionId, SwitchId, TaskId, Timestamp,
};
use serde::{Serialize, de::DeserializeOwned};
use sqlx::{
    Any, AssertSqlSafe, Row as _, ValueRef as _,
    any::{AnyArguments, AnyRow},
    query::Query,
};

/// A null keeps its type, because PostgreSQL fixes a prepared statement's types at first use.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Param {
    Text(Option<String>),
    Integer(Option<i64>),
}

/// Stores a value as JSON.
pub struct Json<'a, T>(pub &'a T);

macro_rules! params_from {
    ($variant:ident, |$value:ident| $convert:expr, $($source:ty),*) => {$(
        impl From<$source> for Param {
            fn from($value: $source) -> Self {
                Self::$variant(Some($convert))
            }
        }

        impl From<Option<$source>> for Param {
            fn from(value: Option<$source>) -> Self {
                value.map_or(Self::$variant(None), Self::from)
            }
        }
    )*};
}

params_from!(Text, |text| text, String);
params_from!(Text, |text| text.to_string(), &str, &String, &Digest, &ActorId, &ApprovalId, &CallId, &GrantId);
params_from!(Text, |id| id.to_string(), &ArtifactId, &InstanceId, &MessageId, &OrgId, &SessionId, &TaskId);
params_from!(Text, |id| id.to_string(), &Audience, &GroupId, &IncidentId, &KeyId, &PolicyName, &SwitchId);
params_from!(Text, |id| id.to_string(), &CollectionId, &DocumentId, &EdgeId, &MemoryId, &NodeId, &PassageId);
params_from!(Text, |id| id.to_string(), &EvaluationId, &NoticeId, &RunId, &ScheduleId, &LinkId, &ServerName);
params_from!(Integer, |number| number, i64);
params_from!(Integer, |number| number.into(), u32, bool);
params_from!(Integer, |number| number.try_into().unwrap_or(i64::MAX), u64, usize);
params_from!(Integer, |time| time.millis(), Timestamp);

impl<T: Serialize> From<Json<'_, T>> for Param {
    fn from(value: Json<'_, T>) -> Self {
        Self::Text(Some(serde_json::to_string(value.0).expect("stored types have a JSON form")))
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Statement {
    /// Its marks are numbered.
    head: Cow<'static, str>,
    /// What has been appended, with a `?` for each of the last parameters.
    tail: String,
    params: Vec<Param>,
}

impl Statement {
    /// The text is static, so no user's text can reach it.
    pub fn new(text: &'static str, params: Vec<Param>) -> Self {
        Self { head: text.into(), tail: String::new(), params }
    }

    /// Appends a clause whose `?` marks stand for `params`. For optional filters.
    #[must_use]
    pub fn and(mut self, clause: &'static str, params: Vec<Param>) -> Self {
        let mut params = params.into_iter();
        self.tail.push(' ');
        for piece in clause.split('?') {
            self.tail.push_str(piece);
            if let Some(param) = params.next() {
                self.bind(param);
            }
        }
        self
    }

    /// Appends `(a, b), (c, d)`: the rows of a `VALUES`, or with one row, the list of an `IN`.
    #[must_use]
    pub fn rows(mut self, rows: impl IntoIterator<Item = Vec<Param>>) -> Self {
        for (index, row) in rows.into_iter().enumerate() {
            self.tail.push_str(if index == 0 { " (" } else { ", (" });
            for (index, param) in row.into_iter().enumerate() {
                self.tail.push_str(if index == 0 { "" } else { ", " });
                self.bind(param);
            }
            self.tail.push(')');
        }
        self
    }

    /// Appends `clause` and then `IN (a, b)`. With no values, nothing matches.
    #[must_use]
    pub fn among<T: Into<Param>>(self, clause: &'static str, values: impl IntoIterator<Item = T>) -> Self {
        let (statement, values) = (self.and(clause, Vec::new()), Vec::from_iter(values.into_iter().map(Into::into)));
        if values.is_empty() {
            statement.and("IN (NULL)", values)
        } else {
            statement.and("IN", Vec::new()).rows([values])
        }
    }

    /// Keeps the rows that `viewer` sees: those in which one of `columns` holds a ring that they stand in.
    #[must_use]
    pub fn visible<'a>(mut self, viewer: impl Into<Option<&'a Context>>, columns: &[&'static str]) -> Self {
        let Some(circles) = viewer.into().and_then(Context::circles) else { return self };
        self = self.and("AND (1 = 0", Vec::new());
        for column in columns {
            self = self.and("OR", Vec::new()).and(column, Vec::new()).and("IN", Vec::new());
            self = self.rows([circles.iter().map(Param::from).collect()]);
        }
        self.and(")", Vec::new())
    }

    pub(super) fn explained(self) -> Self {
        Self { head: format!("EXPLAIN QUERY PLAN {}", self.head).into(), ..self }
    }

    fn bind(&mut self, param: Param) {
        self.params.push(param);
        self.tail.push('?');
    }

    fn numbered(&self) -> String {
        let mut pieces = self.tail.split('?');
        let first = self.params.len() + 1 - self.tail.matches('?').count();
        let mut text = [&*self.head, pieces.next().unwrap_or_default()].concat();
        for (number, piece) in (first..).zip(pieces) {
            write!(text, "${number}{piece}").expect("a string takes any text");
        }
        text
    }

    /// With `?` for each mark, if they come once each and in order. SQLite searches a list for each numbered one,
    /// which makes a statement of many rows quadratic.
    fn unnumbered(&self) -> Option<String> {
        let mut pieces = self.head.split('$');
        let mut text = String::with_capacity(self.head.len() + self.tail.len());
        text.extend(pieces.next());
        for (expected, piece) in (1_usize..).zip(pieces) {
            let (number, rest) = piece.split_at(piece.bytes().take_while(u8::is_ascii_digit).count());
            number.parse().ok().filter(|&number: &usize| number == expected)?;
            text.extend(["?", rest]);
        }
        Some(text + &self.tail)
    }

    pub(super) fn into_query(self, is_postgres: bool) -> Query<'static, Any, AnyArguments> {
        let text = (!is_postgres).then(|| self.unnumbered()).flatten().unwrap_or_else(|| self.numbered());
        self.params.into_iter().fold(sqlx::query(AssertSqlSafe(text)), |query, param| match param {
            Param::Text(text) => query.bind(text),
            Param::Integer(number) => query.bind(number),
        })
    }
}

pub struct Row(pub(super) AnyRow);

impl Row {
    pub fn text(&self, column: &str) -> Result<String, Problem> {
        self.0.try_get(column).map_err(Problem::internal)
    }

    pub fn integer<T: TryFrom<i64, Error: Display>>(&self, column: &str) -> Result<T, Problem> {
        T::try_from(self.0.try_get(column).map_err(Problem::internal)?).map_err(|error| unreadable(column, error))
    }

    pub fn time(&self, column: &str) -> Result<Timestamp, Problem> {
        self.integer(column).map(Timestamp::from_millis)
    }

    pub fn parse<T: FromStr<Err: Display>>(&self, column: &str) -> Result<T, Problem> {
        self.text(column)?.parse().map_err(|error| unreadable(column, error))
    }

    pub fn json<T: DeserializeOwned>(&self, column: &str) -> Result<T, Problem> {
        serde_json::from_str(&self.text(column)?).map_err(|error| unreadable(column, error))
    }

    /// Reads a column that may be null: `row.optional("ended_at", Row::time)`.
    pub fn optional<T>(&self, column: &str, read: fn(&Self, &str) -> Result<T, Problem>) -> Result<Option<T>, Problem> {
        let is_null = self.0.try_get_raw(column).map_err(Problem::internal)?.is_null();
        if is_null { Ok(None) } else { read(self, column).map(Some) }
    }
}

fn unreadable(column: &str, error: impl Display) -> Problem {
    Problem::internal(format!("the stored column `{column}` is unreadable: {error}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn marks_lose_their_numbers_only_if_the_order_says_the_same() {
        let statement =
            |head, count| Statement::new(head, vec![0_i64.into(); count]).rows([crate::params![1_i64, 2_i64]]);
        assert_eq!(statement("($1), ($2),", 2).unnumbered().unwrap(), "(?), (?), (?, ?)");
        for (kept, count) in [("$1, $2, $1", 2), ("$2, $1", 2), ("$1, $12", 12), ("$1, '$'", 1)] {
            assert_eq!(statement(kept, count).unnumbered(), None);
            assert_eq!(statement(kept, count).numbered(), format!("{kept} (${}, ${})", count + 1, count + 2));
        }
    }
}
