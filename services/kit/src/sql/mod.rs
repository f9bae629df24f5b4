//! One way to reach SQLite and PostgreSQL, so that each query is written once.
//!
//! Columns are `TEXT` or `BIGINT`. Times are milliseconds, and anything else, users' text included, is JSON, which
//! also keeps NUL characters away from PostgreSQL. Placeholders are `$1`, `$2` and so on.

mod copy;
mod database;
mod migrate;
mod postgres;
mod shared;
mod statement;

pub use copy::{Moment, Standstill};
pub use database::{Database, Transaction};
pub use migrate::too_new;
pub use statement::{Json, Param, Row, Statement};

/// A statement and its parameters: `sql!("SELECT … WHERE id = $1", &id)`.
#[macro_export]
macro_rules! sql {
    ($text:expr $(, $param:expr)* $(,)?) => {
        $crate::sql::Statement::new($text, $crate::params![$($param),*])
    };
}

/// One row of parameters.
#[macro_export]
macro_rules! params {
    ($($param:expr),* $(,)?) => {
        vec![$($crate::sql::Param::from($param)),*]
    };
}
