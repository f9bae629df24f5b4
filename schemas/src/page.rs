//! Lists, a page at a time.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Problem, Timestamp};

pub const PAGE_SIZE: usize = 100;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "{T}Page")]
pub struct Page<T> {
    pub items: Vec<T>,
    /// The `cursor` of the next page, or null on the last.
    pub next: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PageRequest {
    pub cursor: Option<String>,
}

/// A stretch of a list, by position, as directories ask for one.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "ListWindow")]
pub struct Window {
    pub offset: u64,
    pub count: u64,
}

impl Default for Window {
    fn default() -> Self {
        Self { offset: 0, count: PAGE_SIZE as u64 }
    }
}

/// What a [`Window`] holds.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "{T}Listing")]
pub struct Listing<T> {
    pub items: Vec<T>,
    pub offset: u64,
    /// In the whole list.
    pub total: u64,
}

impl<T> From<Listing<T>> for Page<T> {
    fn from(Listing { items, offset, total }: Listing<T>) -> Self {
        let end = offset + items.len() as u64;
        Self { next: (!items.is_empty() && end < total).then(|| end.to_string()), items }
    }
}

impl<T> Page<T> {
    pub fn whole(items: Vec<T>) -> Self {
        Self { items, next: None }
    }

    /// Makes a page from up to `PAGE_SIZE + 1` rows, newest first. The extra row shows that there are more.
    pub fn newest_first(items: Vec<T>, key: impl Fn(&T) -> (Timestamp, &str)) -> Self {
        Self::of_size(PAGE_SIZE, items, key)
    }

    /// The same, from up to `size + 1` rows.
    pub fn of_size(size: usize, mut items: Vec<T>, key: impl Fn(&T) -> (Timestamp, &str)) -> Self {
        let more = items.len() > size;
        items.truncate(size);
        let next = items.last().filter(|_| more).map(key).map(|(at, id)| format!("{}.{id}", at.millis()));
        Self { items, next }
    }
}

impl PageRequest {
    /// For a list whose cursor is a number.
    pub fn number(&self) -> Result<Option<u64>, Problem> {
        self.cursor.as_deref().map(str::parse).transpose().map_err(|_| foreign_cursor())
    }

    pub fn window(&self) -> Result<Window, Problem> {
        Ok(Window { offset: self.number()?.unwrap_or(0), ..Window::default() })
    }

    /// The time in milliseconds and the id that this page's rows sort before.
    pub fn before(&self) -> Result<(i64, String), Problem> {
        let Some(cursor) = &self.cursor else { return Ok((i64::MAX, String::new())) };
        cursor
            .split_once('.')
            .and_then(|(at, id)| Some((at.parse().ok()?, id.parse::<crate::TaskId>().ok()?.to_string())))
            .ok_or_else(foreign_cursor)
    }
}

fn foreign_cursor() -> Problem {
    Problem::invalid("`cursor` is not the `next` of an earlier page")
}
