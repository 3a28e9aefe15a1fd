use std::process::ExitCode;

fn main() -> ExitCode {
    mcp_reload::run()
}
