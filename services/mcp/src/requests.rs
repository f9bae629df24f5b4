//! The request that a call of a tool stands for. Four of the tools stand for a server's resources and prompts.

use rmcp::{
    Peer, RoleClient, ServiceError,
    model::{CallToolResponse, GetPromptResponse, InputRequiredResult, PaginatedRequestParams, ReadResourceResponse},
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::listing::{GET_PROMPT, LIST_PROMPTS, LIST_RESOURCES, READ_RESOURCE};

pub(crate) enum Reply {
    Result(Value),
    More(InputRequiredResult),
}

pub(crate) fn params(name: &str, arguments: &Value) -> Value {
    match name {
        READ_RESOURCE => json!({"uri": arguments["uri"]}),
        GET_PROMPT => {
            json!({"name": arguments["name"], "arguments": arguments.get("arguments").unwrap_or(&json!({}))})
        }
        LIST_RESOURCES | LIST_PROMPTS => json!({"cursor": arguments["cursor"]}),
        _ => json!({"name": name, "arguments": arguments}),
    }
}

pub(crate) async fn send(peer: Peer<RoleClient>, name: String, params: Value) -> Result<Reply, ServiceError> {
    fn typed<T: DeserializeOwned>(params: Value) -> Result<T, ServiceError> {
        let unfit = |error: serde_json::Error| rmcp::ErrorData::invalid_params(error.to_string(), None);
        serde_json::from_value(params).map_err(|error| ServiceError::McpError(unfit(error)))
    }
    let page = || Some(PaginatedRequestParams::default().with_cursor(params["cursor"].as_str().map(String::from)));
    Ok(match name.as_str() {
        LIST_PROMPTS => Reply::Result(json!({"structuredContent": peer.list_prompts(page()).await?})),
        LIST_RESOURCES => {
            let mut listed = json!(peer.list_resources(page()).await?);
            if params["cursor"].is_null()
                && let Ok(templates) = peer.list_resource_templates(None).await
            {
                listed["resourceTemplates"] = json!(templates.resource_templates);
            }
            Reply::Result(json!({"structuredContent": listed}))
        }
        READ_RESOURCE => match peer.read_resource_once(typed(params)?).await? {
            ReadResourceResponse::Complete(read) => {
                let blocks = read.contents.iter().map(|resource| json!({"type": "resource", "resource": resource}));
                Reply::Result(json!({"content": Vec::from_iter(blocks)}))
            }
            ReadResourceResponse::InputRequired(more) => Reply::More(more),
            _ => return Err(ServiceError::UnexpectedResponse),
        },
        GET_PROMPT => match peer.get_prompt_once(typed(params)?).await? {
            GetPromptResponse::Complete(prompt) => Reply::Result(
                json!({"content": Vec::from_iter(prompt.messages.iter().map(|message| &message.content))}),
            ),
            GetPromptResponse::InputRequired(more) => Reply::More(more),
            _ => return Err(ServiceError::UnexpectedResponse),
        },
        _ => match peer.call_tool_once(typed(params)?).await? {
            CallToolResponse::Complete(result) => Reply::Result(json!(result)),
            CallToolResponse::InputRequired(more) => Reply::More(more),
            _ => return Err(ServiceError::UnexpectedResponse),
        },
    })
}
