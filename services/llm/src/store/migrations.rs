//! The store's formats, oldest first.

pub const MIGRATIONS: &[&str] = &[CALLS, COSTS, BUDGETS, REPORTS, kit::outbox::MIGRATION, kit::vault::MIGRATION];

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

/// A call outside a task has empty ids for its session and tasks. Earlier calls have no `model_name` or `provider`.
const BUDGETS: &str = "
ALTER TABLE model_calls ADD COLUMN agent TEXT NOT NULL DEFAULT 'default';
ALTER TABLE model_calls ADD COLUMN parent_task_id TEXT;
ALTER TABLE model_calls ADD COLUMN root_task_id TEXT NOT NULL DEFAULT '';
ALTER TABLE model_calls ADD COLUMN model_name TEXT NOT NULL DEFAULT '';
ALTER TABLE model_calls ADD COLUMN provider TEXT NOT NULL DEFAULT '';
UPDATE model_calls SET root_task_id = task_id;
CREATE TABLE budgets (
    org TEXT NOT NULL,
    id TEXT NOT NULL,
    terms TEXT NOT NULL,
    PRIMARY KEY (org, id)
);
CREATE TABLE budget_warnings (
    org TEXT NOT NULL,
    id TEXT NOT NULL,
    source TEXT NOT NULL,
    terms TEXT NOT NULL,
    subject TEXT NOT NULL,
    ends_at BIGINT NOT NULL,
    PRIMARY KEY (ends_at, org, id, source, terms, subject)
);
CREATE TABLE reservations (
    message_id TEXT PRIMARY KEY,
    entry TEXT NOT NULL,
    lease_until BIGINT NOT NULL
);
CREATE TABLE spending (
    org TEXT NOT NULL,
    scope TEXT NOT NULL,
    subject TEXT NOT NULL,
    day BIGINT NOT NULL,
    tokens BIGINT NOT NULL,
    cost BIGINT NOT NULL,
    unpriced_calls BIGINT NOT NULL,
    reserved_tokens BIGINT NOT NULL,
    reserved_cost BIGINT NOT NULL,
    PRIMARY KEY (org, scope, subject, day)
);
CREATE INDEX spending_by_day ON spending (org, scope, day);
INSERT INTO spending
SELECT org, scope, CASE scope WHEN 'org' THEN org WHEN 'person' THEN actor WHEN 'agent' THEN agent ELSE task_id END,
    ended_at - ended_at % 86400000,
    SUM(CASE WHEN input_tokens > 100000000 OR output_tokens > 100000000 THEN 0 ELSE input_tokens + output_tokens END),
    COALESCE(SUM(cost), 0), COUNT(*) - COUNT(cost), 0, 0
FROM model_calls,
    (SELECT 'org' AS scope UNION ALL SELECT 'person' UNION ALL SELECT 'agent' UNION ALL SELECT 'task') AS scopes
GROUP BY 1, 2, 3, 4";

/// The tallies gain an agent, which is a part of their key, and a period of a day. Until now there was one agent.
const REPORTS: &str = "
CREATE TABLE wider_tallies (
    org TEXT NOT NULL,
    period BIGINT NOT NULL,
    starts_at BIGINT NOT NULL,
    model TEXT NOT NULL,
    agent TEXT NOT NULL,
    actor TEXT NOT NULL,
    calls BIGINT NOT NULL,
    failed_calls BIGINT NOT NULL,
    estimated_calls BIGINT NOT NULL,
    unpriced_calls BIGINT NOT NULL,
    input_tokens BIGINT NOT NULL,
    cached_input_tokens BIGINT NOT NULL,
    output_tokens BIGINT NOT NULL,
    known_cost BIGINT NOT NULL,
    PRIMARY KEY (org, period, starts_at, model, agent, actor)
);
INSERT INTO wider_tallies
SELECT org, period, starts_at, model, 'default', actor, calls, failed_calls, estimated_calls, unpriced_calls,
    input_tokens, cached_input_tokens, output_tokens, known_cost
FROM tallies;
INSERT INTO wider_tallies
SELECT org, 86400000, starts_at - starts_at % 86400000, model, 'default', actor, SUM(calls), SUM(failed_calls),
    SUM(estimated_calls), SUM(unpriced_calls), SUM(input_tokens), SUM(cached_input_tokens), SUM(output_tokens),
    SUM(known_cost)
FROM tallies WHERE period = 3600000 GROUP BY 1, 3, 4, 6;
DROP TABLE tallies;
ALTER TABLE wider_tallies RENAME TO tallies;
CREATE INDEX model_calls_by_end ON model_calls (org, ended_at, message_id);
CREATE INDEX model_calls_by_task ON model_calls (org, task_id, ended_at, message_id)";
