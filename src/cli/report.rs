//! Errors as users see them: one line that names the cause, and one that gives the way out.

use std::io::{self, Write};
use std::process::ExitCode;

use anstream::adapter::strip_str;
use clap::builder::styling::AnsiColor;
use clap::error::{ContextKind, ErrorKind};

use crate::hint::Hinted;

/// The status for a command line that cannot be run as it stands.
const MISUSE: u8 = 2;

pub(super) fn failure(error: &anyhow::Error) -> ExitCode {
    // Whoever was reading, such as `head`, has seen enough.
    if error
        .downcast_ref::<io::Error>()
        .is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
    {
        return ExitCode::SUCCESS;
    }
    print(error);
    ExitCode::FAILURE
}

pub(super) fn misuse(error: &anyhow::Error) -> ExitCode {
    print(error);
    ExitCode::from(MISUSE)
}

/// Prints help or the version, or else what is wrong with the command line.
pub(super) fn usage(error: &clap::Error) -> ExitCode {
    if !error.use_stderr() {
        let _ = error.print();
        return ExitCode::SUCCESS;
    }
    let rendered = error.to_string();
    let paragraph = rendered.split("\n\n").next().unwrap_or_default();
    let mut cause = paragraph
        .trim_start_matches("error: ")
        .lines()
        .map(str::trim)
        .collect::<Vec<_>>()
        .join(" ");
    let context = |kind| error.get(kind).map(ToString::to_string);
    let stray = context(ContextKind::InvalidSubcommand)
        .or(context(ContextKind::InvalidArg))
        .unwrap_or_default();
    let is_stray_word = !stray.starts_with('-')
        && matches!(
            error.kind(),
            ErrorKind::InvalidSubcommand | ErrorKind::UnknownArgument | ErrorKind::ArgumentConflict
        );
    if is_stray_word {
        cause = format!("unexpected argument '{stray}'");
    }
    let after_dashes = "a server's command goes after `--`, as in `mcp-reload -- node server.js`";
    let hint =
        match context(ContextKind::SuggestedArg).or(context(ContextKind::SuggestedSubcommand)) {
            Some(similar) if is_stray_word => {
                format!("did you mean `{similar}`? Otherwise, {after_dashes}")
            }
            Some(similar) => format!("did you mean `{similar}`?"),
            None if is_stray_word => after_dashes.to_owned(),
            None => "see `mcp-reload --help`".to_owned(),
        };
    misuse(&Hinted::new(cause, hint).into())
}

pub(super) fn print(error: &anyhow::Error) {
    let mut stderr = anstream::stderr().lock();
    let (red, cyan) = (
        AnsiColor::Red.on_default().bold(),
        AnsiColor::Cyan.on_default().bold(),
    );
    let _ = writeln!(
        stderr,
        "{red}error:{red:#} {}",
        strip_str(&format!("{error:#}"))
    );
    if let Some(Hinted { hint, .. }) = error.downcast_ref() {
        let _ = writeln!(stderr, "{cyan}hint:{cyan:#} {}", strip_str(hint));
    }
}
