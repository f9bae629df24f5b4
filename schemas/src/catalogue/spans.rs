//! Every span, and the attributes that it may have. Names under `gen_ai` follow OpenTelemetry's GenAI conventions.

#[derive(Debug)]
pub struct Operation {
    pub name: &'static str,
    /// How one such span is named.
    pub pattern: &'static str,
    pub role: Role,
    /// Its name is also its [`key::OPERATION`].
    pub is_gen_ai: bool,
    /// Beside [`key::TASK`] and [`key::ERROR`], which any span may have.
    pub attributes: &'static [&'static str],
    /// Attributes that hold what people, models and tools wrote. They are left out unless the operator asks for them.
    pub content: &'static [&'static str],
    pub help: &'static str,
}

/// OpenTelemetry's span kind.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Role {
    Server,
    Client,
    Internal,
}

pub mod key {
    pub const ERROR: &str = "error.type";
    pub const ORG: &str = "chancery.org";
    pub const TASK: &str = "chancery.task.id";
    pub const STATUS: &str = "chancery.task.status";
    pub const SURFACE: &str = "chancery.task.surface";
    pub const CALLER: &str = "chancery.caller";
    pub const ATTEMPT: &str = "chancery.attempt";
    pub const OUTCOME: &str = "chancery.outcome";
    pub const PURPOSE: &str = "chancery.purpose";

    pub const HTTP_METHOD: &str = "http.request.method";
    pub const HTTP_ROUTE: &str = "http.route";
    pub const HTTP_STATUS: &str = "http.response.status_code";
    pub const RPC_METHOD: &str = "rpc.method";
    pub const SERVER_ADDRESS: &str = "server.address";
    pub const SERVER_PORT: &str = "server.port";

    pub const OPERATION: &str = "gen_ai.operation.name";
    pub const AGENT: &str = "gen_ai.agent.name";
    pub const CONVERSATION: &str = "gen_ai.conversation.id";
    pub const PROVIDER: &str = "gen_ai.provider.name";
    pub const MODEL: &str = "gen_ai.request.model";
    pub const FINISH_REASONS: &str = "gen_ai.response.finish_reasons";
    pub const INPUT_TOKENS: &str = "gen_ai.usage.input_tokens";
    pub const OUTPUT_TOKENS: &str = "gen_ai.usage.output_tokens";
    pub const CACHED_TOKENS: &str = "gen_ai.usage.cache_read.input_tokens";
    pub const TOOL: &str = "gen_ai.tool.name";
    pub const TOOL_TYPE: &str = "gen_ai.tool.type";
    pub const CALL: &str = "gen_ai.tool.call.id";

    pub const INSTRUCTIONS: &str = "gen_ai.system_instructions";
    pub const INPUT: &str = "gen_ai.input.messages";
    pub const OUTPUT: &str = "gen_ai.output.messages";
    pub const ARGUMENTS: &str = "gen_ai.tool.call.arguments";
    pub const RESULT: &str = "gen_ai.tool.call.result";
}

use key::*;

pub const HTTP: Operation = Operation {
    name: "http",
    pattern: "METHOD ROUTE",
    role: Role::Server,
    is_gen_ai: false,
    attributes: &[HTTP_METHOD, HTTP_ROUTE, HTTP_STATUS],
    content: &[],
    help: "A request to the gateway, until its response's headers.",
};

pub const REQUEST: Operation = Operation {
    name: "request",
    pattern: "SERVICE/REQUEST",
    role: Role::Server,
    is_gen_ai: false,
    attributes: &[RPC_METHOD, CALLER, ORG],
    content: &[],
    help: "A request on the bus, as the service that answers it sees it.",
};

pub const INVOKE_AGENT: Operation = Operation {
    name: "invoke_agent",
    pattern: "invoke_agent AGENT",
    role: Role::Internal,
    is_gen_ai: true,
    attributes: &[OPERATION, AGENT, CONVERSATION, INPUT_TOKENS, OUTPUT_TOKENS, ORG, SURFACE, STATUS],
    content: &[],
    help: "A task, from its submission to its end.",
};

pub const WAIT: Operation = Operation {
    name: "wait",
    pattern: "wait CAUSE",
    role: Role::Internal,
    is_gen_ai: false,
    attributes: &[CALL],
    content: &[],
    help: "Time parked for an `approval`, a `question`, a `review`, `subagents` or a provider's `rate_limit`.",
};

pub const CHAT: Operation = Operation {
    name: "chat",
    pattern: "chat MODEL",
    role: Role::Client,
    is_gen_ai: true,
    attributes: &[
        OPERATION,
        PROVIDER,
        MODEL,
        CONVERSATION,
        SERVER_ADDRESS,
        SERVER_PORT,
        FINISH_REASONS,
        INPUT_TOKENS,
        OUTPUT_TOKENS,
        CACHED_TOKENS,
        PURPOSE,
    ],
    content: &[INSTRUCTIONS, INPUT, OUTPUT],
    help: "One call to a model's provider. Each retry is one.",
};

pub const EXECUTE_TOOL: Operation = Operation {
    name: "execute_tool",
    pattern: "execute_tool TOOL",
    role: Role::Internal,
    is_gen_ai: true,
    attributes: &[OPERATION, TOOL, TOOL_TYPE, CALL, CONVERSATION, ATTEMPT, OUTCOME],
    content: &[ARGUMENTS, RESULT],
    help: "One admitted attempt at a tool call.",
};

pub const ALL: &[&Operation] = &[&HTTP, &REQUEST, &INVOKE_AGENT, &WAIT, &CHAT, &EXECUTE_TOOL];
