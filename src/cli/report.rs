//! Errors as users see them: one line that names the cause, and one that gives the way out.

use std::io::{self, Write};
use std::process::ExitCode;

use clap::CommandFactory;
use clap::builder::styling::AnsiColor;
use clap::error::{ContextKind, ErrorKind};

use super::args::Args;
use crate::text::{Hinted, plain};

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
    let similar = context(ContextKind::SuggestedArg).or_else(|| similar_subcommand(&stray));
    let hint = match similar {
        Some(similar) => format!("did you mean `{similar}`?"),
        None if is_stray_word => {
            "a server's command goes after `--`, as in `mcp-reload -- node server.js`".to_owned()
        }
        None => "see `mcp-reload --help`".to_owned(),
    };
    misuse(&Hinted::new(cause, hint).into())
}

/// clap suggests none, since a stray word could also be the start of a server's command.
fn similar_subcommand(word: &str) -> Option<String> {
    let command = Args::command();
    let mut names = command.get_subcommands().map(clap::Command::get_name);
    let similar = names.find(|name| strsim::damerau_levenshtein(name, word) == 1);
    similar.map(str::to_owned)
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
        plain(&format!("{error:#}"))
    );
    if let Some(Hinted { hint, .. }) = error.downcast_ref() {
        let _ = writeln!(stderr, "{cyan}hint:{cyan:#} {}", plain(hint));
    }
}
