//! The store's formats, oldest first.

pub(super) const MIGRATIONS: &[&str] = &[CALLS, COSTS];

const CALLS: &str = "CREATE TABLE model_calls (
    org TEXT NOT NULL,
    message_id TEXT NOT NULL,
    actor TEXT NOT NULL,
    session_id TEXT NOT NULL,
    task_id TEXT NOT NULL,
    purpose TEXT NOT NULL,
    model TEXT NOT NULL,
    outcome TEXT NOT NULL,
    input_tokens BIGINT NOT NULL,
    output_tokens BIGINT NOT NULL,
    estimated BIGINT NOT NULL,
    started_at BIGINT NOT NULL,
    ended_at BIGINT NOT NULL,
    PRIMARY KEY (org, message_id)
)";

/// `cost` is in billionths of a dollar, and null if unknown. An earlier call has one only if it was free.
const COSTS: &str = "
ALTER TABLE model_calls ADD COLUMN cached_input_tokens BIGINT NOT NULL DEFAULT 0;
ALTER TABLE model_calls ADD COLUMN cache_write_tokens BIGINT NOT NULL DEFAULT 0;
ALTER TABLE model_calls ADD COLUMN cost BIGINT;
UPDATE model_calls SET cost = 0 WHERE (model = 'demo' AND estimated = 1) OR (input_tokens = 0 AND output_tokens = 0);
CREATE TABLE tallies (
    org TEXT NOT NULL,
    period BIGINT NOT NULL,
    starts_at BIGINT NOT NULL,
    model TEXT NOT NULL,
    actor TEXT NOT NULL,
    calls BIGINT NOT NULL,
    failed_calls BIGINT NOT NULL,
    estimated_calls BIGINT NOT NULL,
    unpriced_calls BIGINT NOT NULL,
    input_tokens BIGINT NOT NULL,
    cached_input_tokens BIGINT NOT NULL,
    output_tokens BIGINT NOT NULL,
    known_cost BIGINT NOT NULL,
    PRIMARY KEY (org, period, starts_at, model, actor)
);
INSERT INTO tallies
SELECT org, period, ended_at / period * period, model, actor, COUNT(*),
    SUM(CASE WHEN outcome IN ('completed', 'abandoned') THEN 0 ELSE 1 END), SUM(estimated), COUNT(*) - COUNT(cost),
    SUM(CASE WHEN input_tokens > 100000000 THEN 0 ELSE input_tokens END), 0,
    SUM(CASE WHEN output_tokens > 100000000 THEN 0 ELSE output_tokens END), 0
FROM model_calls, (SELECT 60000 AS period UNION ALL SELECT 3600000) AS periods
GROUP BY 1, 2, 3, 4, 5";
