//! The MCP face of the server: the tool list, dispatch, progress and cancellation.

mod arguments;
mod tools;

use std::sync::Arc;
use std::time::Duration;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    ListToolsResult, PaginatedRequestParams, ProgressNotificationParam, ServerCapabilities,
    ServerConfig, Tool, ToolAnnotations,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use schemars::JsonSchema;
use tokio::time::{Instant, sleep};

use super::log::LogPage;
use super::outcome::WaitReply;
use super::processes::DevProcesses;
use crate::text::shorten;
use arguments::{Logs, Named, Nothing, WaitFor, parse};

const INSTRUCTIONS: &str = "Runs this project's dev processes; list_processes names them. \
    Use restart_process instead of starting a dev server in a shell. \
    After an edit, pass the last reply's cursor to wait_for_process to learn whether it rebuilt.";

#[derive(Clone)]
pub(super) struct DevTools(pub(super) Arc<DevProcesses>);

impl ServerHandler for DevTools {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("mcp-reload", env!("CARGO_PKG_VERSION")))
            .with_instructions(INSTRUCTIONS)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(definitions()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let arguments = serde_json::Value::Object(request.arguments.unwrap_or_default());
        let call = async {
            let (processes, arguments) = (&self.0, &arguments);
            Ok(Some(match &*request.name {
                "restart_process" => tools::restart(processes, parse(arguments)?).await?,
                "wait_for_process" => tools::wait(processes, parse(arguments)?).await?,
                "get_process_logs" => tools::logs(processes, parse(arguments)?)?,
                "list_processes" => tools::list(processes).await?,
                "stop_process" => tools::stop(processes, Some(parse(arguments)?)).await?,
                "stop_all" => tools::stop(processes, None).await?,
                _ => return Ok(None),
            }))
        };
        let reply = tokio::select! {
            biased;
            reply = call => reply,
            () = self.report_progress(arguments["name"].as_str(), &context) => Err("Cancelled".to_owned()),
        };
        // A mistake is a result, not a protocol error, so that the model reads it.
        let result = reply.unwrap_or_else(|error| {
            let text = format!("Error: {}", shorten(&error, 8_000));
            Some(CallToolResult::error(vec![ContentBlock::text(text)]))
        });
        let unknown = || ErrorData::invalid_params(format!("Unknown tool: {}", request.name), None);
        Ok(result.ok_or_else(unknown)?.into())
    }
}

impl DevTools {
    /// Sends the process's latest line now and then, until the request is cancelled.
    async fn report_progress(&self, name: Option<&str>, context: &RequestContext<RoleServer>) {
        let began = Instant::now();
        let mut pause = Duration::from_millis(250);
        while context.ct.run_until_cancelled(sleep(pause)).await.is_some() {
            pause = Duration::from_secs(1);
            let Some(token) = context.meta.get_progress_token() else {
                continue;
            };
            let run = name.and_then(|name| self.0.run(name));
            let line = run.and_then(|run| {
                Some(shorten(
                    &run.state().judge.log.since(0).next_back()?.text,
                    200,
                ))
            });
            let progress = ProgressNotificationParam::new(token, began.elapsed().as_secs_f64())
                .with_message(line.unwrap_or_else(|| "Waiting".to_owned()));
            let _ = context.peer.notify_progress(progress).await;
        }
    }
}

fn definitions() -> Vec<Tool> {
    let reads = || ToolAnnotations::new().read_only(true);
    let changes = || ToolAnnotations::new().read_only(false).destructive(true);
    vec![
        tool::<Named, WaitReply>(
            "restart_process",
            "Start or restart a dev process, and wait until it is ready or has failed. Starts what \
             it depends on, and stops the old process and all its children, first. Returns the \
             status (ready, failed, timeout, finished for a command that ends, or started for an \
             unknown command: then call wait_for_process), the port and the last log lines.",
            changes().idempotent(false),
        ),
        tool::<WaitFor, WaitReply>(
            "wait_for_process",
            "Wait for a running dev process to be ready, without restarting it. With since, wait \
             instead for its rebuild after an edit, and learn whether that succeeded or failed. \
             With path, also check the page that you edited.",
            reads(),
        ),
        tool::<Logs, LogPage>(
            "get_process_logs",
            "Read a dev process's output: the newest lines that fit in one reply, or those after \
             a cursor. Returns the next cursor.",
            reads(),
        ),
        tool::<Nothing, tools::ProcessList>(
            "list_processes",
            "List the configured dev processes, with the state, PID, readiness and URL of each.",
            reads(),
        ),
        tool::<Named, tools::Stopped>(
            "stop_process",
            "Stop a dev process and all its children. Returns once they are gone.",
            changes().idempotent(true),
        ),
        tool::<Nothing, tools::Stopped>(
            "stop_all",
            "Stop every dev process that this server started. Returns once they are gone.",
            changes().idempotent(true),
        ),
    ]
}

fn tool<In: JsonSchema + 'static, Out: JsonSchema + 'static>(
    name: &'static str,
    description: &'static str,
    annotations: ToolAnnotations,
) -> Tool {
    Tool::new(name, description, schema::<In>())
        .with_raw_output_schema(schema::<Out>())
        .with_annotations(annotations.open_world(false))
}

/// A schema in the plain form that every client takes: no dialect, formats or nullable types.
fn schema<T: JsonSchema>() -> Arc<rmcp::model::JsonObject> {
    let simplify = schemars::transform::RecursiveTransform(|schema: &mut schemars::Schema| {
        schema.remove("format");
        schema.remove("default");
        if let Some(first) = schema.get("type").and_then(|types| types.get(0)).cloned() {
            schema.insert("type".to_owned(), first);
        }
    });
    let generator = schemars::generate::SchemaSettings::draft2020_12()
        .with_transform(simplify)
        .into_generator();
    let mut object = std::mem::take(generator.into_root_schema_for::<T>().ensure_object());
    object.retain(|key, _| !matches!(&**key, "$schema" | "title" | "description"));
    object
        .entry("properties")
        .or_insert_with(|| serde_json::json!({}));
    Arc::new(object)
}
