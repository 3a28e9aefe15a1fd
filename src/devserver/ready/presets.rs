//! What is known of dev servers, as one table.
//!
//! Patterns for lines are case-sensitive and ASCII-only. In them `^` is the start of the line or
//! the end of a prefix such as `[api] `, and `\A` is the start of the line.

use super::meaning::Meaning::{
    self, Banner, Broken, Building, Built, Crashed, Done, Error, Failed, PageError, Ready, Request,
    Signature,
};
use crate::process::StopSignal;

/// What a program is expected to serve.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Serves {
    /// A compiler. If the run has a port too, a server is probably restarted after each build.
    Nothing,
    /// It runs the project's code, which may or may not open a port.
    Unknown,
    /// Its own protocol, so its ready line is the only proof.
    Tcp,
    Http,
    /// HTTP, and it compiles a page only when asked for it.
    PagesOnRequest,
}

/// One way of running a dev server or a watcher.
#[derive(Debug)]
pub(crate) struct Preset {
    pub(crate) name: &'static str,
    /// Matches the program's bare name and its arguments, joined by spaces.
    pub(super) command: &'static str,
    /// Matches the text of a Python script that starts the framework by itself.
    pub(super) script: Option<&'static str>,
    pub(super) serves: Serves,
    pub(super) lines: &'static [(Meaning, &'static str)],
    /// The port to suspect when it says that its address is in use, and not which.
    pub(super) default_port: Option<u16>,
    /// Variables to set, unless the config does.
    pub(crate) env: &'static [(&'static str, &'static str)],
    pub(super) stop_signal: Option<StopSignal>,
    /// It runs the project's code only for a browser, so a request proves little.
    pub(super) needs_browser: bool,
}

/// Rows with one name are one tool, run in different ways.
impl PartialEq for Preset {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Preset {
    pub(super) fn speaks_http(&self) -> bool {
        matches!(self.serves, Serves::Http | Serves::PagesOnRequest)
    }

    pub(super) fn has_ready_line(&self) -> bool {
        self.lines.iter().any(|(meaning, _)| *meaning == Ready)
    }
}

/// The usual forms, which are looked for in any output.
#[rustfmt::skip]
pub(super) static COMMON_LINES: &[(Meaning, &str)] = &[
    (Signature, r"(?i)\bwatching\b|\breloader\b|\bRestarting with\b"),
    (Building, r"(?i)^\W*(re(start|load|build|compil|runn)ing|building|compiling)( ?\.\.\.|…|$)"),
    (Building, r"(?i)\b(chang|modif|updat).*\bre(start|load|build|compil|runn)ing\b"),
    (Building, r"(?i)\bre(start|load|build|compil)ing\b.*\b(chang|modif)"),
    (Building, r"(?i)\b(changes? detected|detected (a |file )?changes?|build started)\b"),
    (Building, r"(?i)^\W*re(start|load)ing (the )?(dev )?(server|app|application|process)\b"),
    (Building, r"^Restarting( '|: )|\A\[Running\b|\[nodemon\] starting `"),
    (Built, r"(?i)\b(compiled|built) successfully|\bbuild (succe|finished|complete)"),
    (Built, r"(?i)^\W*(ready +)?((re)?(built|compiled)|reloaded)\b.* in [0-9.]+ ?m?s"),
    (Done, r"clean exit - waiting|^Completed running '|\A\[[^\]]+\] .* exited with code 0$"),
    // Watchers and runners, about the program that they ran.
    (Crashed, r"(?i)\bapp crashed\b|\b(crashed|failed|exited)\b.*\bwaiting for (file )?changes"),
    (Crashed, r"\A\[[^\]]+\] .* exited with code ([1-9]|SIG|null)|\A\S+ \S+: Failed$"),
    (Crashed, r"\[Finished running\. Exit status: [1-9]|\[Command (exited with|killed by) "),
    (Crashed, r"(?i)^Process Exit with Code:? [1-9]|ERROR: command finished with error"),
    // Runtimes, as an uncaught error ends them.
    (Crashed, r"^Node\.js v[0-9]+\.[0-9.]+$|^Bun v[0-9.]+ \(|^error: Uncaught |\Apanic: "),
    (Crashed, r#"^thread 'main'.* panicked at|^Exception in thread "main"|APPLICATION FAILED TO START"#),
    // Compilers.
    (Failed, r"\berror (TS|CS)[0-9]+:|^error\[E[0-9]+\]|^error: could not compile|✘ \[ERROR\]"),
    (Failed, r"^\S+\.go:[0-9]+:[0-9]+: \S|^\S*[a-zA-Z+]:[0-9]+:(([0-9]+:)? (fatal )?error|[0-9]+: ERROR): "),
    (Failed, r"(?i)^\W*(error +)?(failed to (compile|build)|(build|compilation) (failed|failure))\b"),
    (Failed, r"^== Compilation error|^ERROR(\[\w+\])? in \S"),
    (Broken, r"^\W*(Syntax|Indentation|Tab) ?Error: |\bError parsing |\bPars(e|ing) ?[Ee]rror: "),
    (Broken, r"(?i)^\W*(error +)?(build|config\w*) error[:!]|^\w+ exited with (exit )?code:? [1-9]"),
    (Error, r"Traceback \(most recent call last\)|^Exception in thread |panicked at"),
    (Error, r"^\W*(Uncaught |Unhandled )?[\w.$]*(Error|Exception)( \[\w+\])?(: |$)|\(\w+Error\)$"),
    (Error, r"^ *(error|ERROR|(?i:fatal( error)?)|PANIC)(:| +\S)|\[(ERROR|FATAL)\]|⨯ |^\*\* \("),
    (Error, r"EADDRINUSE|(?i:address already in use|port .*is (already )?in use)"),
    (Request, r"\b(GET|HEAD|POST|PUT|PATCH|DELETE|OPTIONS) +\S*/"),
];

const BASE: Preset = Preset {
    name: "",
    command: "",
    script: None,
    serves: Serves::Unknown,
    lines: &[],
    default_port: None,
    env: &[],
    stop_signal: None,
    needs_browser: false,
};

const ASTRO: Preset = Preset {
    name: "astro",
    command: r"^astro preview( |$)",
    serves: Serves::PagesOnRequest,
    lines: &[
        (Signature, r"\bastro +v[0-9].* ready in"),
        (Banner, r"\bLocal\b|server running at"),
        (PageError, r"\[ERROR\] \[CompilerError\]"),
        (Error, r#""level":"error""#),
        (Built, r#"\[watch\]|"label":"watch"|hmr update|page reload"#),
    ],
    ..BASE
};

#[rustfmt::skip]
const WEBPACK: Preset = Preset {
    name: "webpack",
    command: r"^webpack(-cli)? (watch|w|(.* )?(--watch|-w))( |$)",
    serves: Serves::Nothing,
    lines: &[
        (Signature, r"\[webpack-dev-server\]|\bwebpack [0-9.]+ compiled"),
        (Banner, r"Loopback:|Project is running at"),
        (Ready, r"\b[Cc]ompiled (successfully|with ([0-9]+ )?warnings?)"),
        (Failed, r"\bcompiled with [0-9]+ errors?|Failed to compile"),
        (Building, r"\bCompiling\.\.\.|Compiler .*starting"),
    ],
    ..BASE
};

/// The first row that matches a command, or a signature in the output, is the one used.
#[rustfmt::skip]
pub(super) static PRESETS: &[Preset] = &[
    Preset {
        name: "next",
        command: r"^next($| (dev|start)( |$)| -)",
        serves: Serves::PagesOnRequest,
        lines: &[
            (Signature, r"▲ Next\.js [0-9]"),
            (Banner, r"- Local:|started server on"),
            (PageError, r"⨯ \./|Failed to compile|\berror +- \./"),
            (Building, r"Restarting the server"),
            // Its own error page is compiled for our request, and is no news.
            (Built, r"✓ (Compiled( in| /[^_])|Ready)|compiled .*successfully|○ Compiling /[^_ ]"),
        ],
        default_port: Some(3000),
        ..BASE
    },
    Preset {
        name: "vite",
        command: r"^vite($| (dev|serve|preview)( |$)| [-./])",
        serves: Serves::PagesOnRequest,
        lines: &[
            (Signature, r"\bVITE v[0-9].* ready in"),
            (Banner, r"\bLocal:"),
            (PageError, r"Internal server error|Pre-transform error"),
            (Failed, r"server restart failed"),
            (Building, r"restarting server"),
            (Built, r"\[vite\].* (hmr update|page reload|server restarted)"),
        ],
        default_port: Some(5173),
        ..BASE
    },
    Preset {
        command: r"^astro dev( |$)",
        // Under a coding agent it would detach, and write its errors to a file of its own.
        env: &[("ASTRO_DEV_BACKGROUND", "1")],
        ..ASTRO
    },
    ASTRO,
    Preset {
        name: "convex",
        command: r"^convex dev( |$)",
        serves: Serves::Tcp,
        lines: &[
            (Signature, r"Convex functions"),
            (Ready, r"Convex functions ready"),
            (Failed, r"✖ "),
            (Building, r"Preparing Convex functions"),
        ],
        ..BASE
    },
    WEBPACK,
    Preset {
        command: r"^(webpack(-cli)? (.* )?(serve|server|s)|webpack-dev-server)( |$)",
        serves: Serves::Http,
        default_port: Some(8080),
        ..WEBPACK
    },
    Preset {
        name: "tsc",
        command: r"^(vue-)?tsc (.* )?(--watch|-w)( |$)",
        serves: Serves::Nothing,
        lines: &[
            (Signature, r"Starting compilation in watch mode"),
            (Building, r"Starting (incremental )?compilation"),
            (Ready, r"Found 0 errors\. Watching"),
            (Failed, r"Found [1-9][0-9]* errors?\. Watching"),
        ],
        ..BASE
    },
    Preset {
        name: "nest",
        command: r"^nest start( |$)",
        lines: &[(Signature, r"\[Nest\] [0-9]+ "), (Error, r"ERROR \[ExceptionHandler\]")],
        ..BASE
    },
    Preset {
        name: "nodemon",
        command: r"^nodemon( |$)",
        lines: &[(Signature, r"\[nodemon\] "), (Building, r"\[nodemon\] restarting")],
        ..BASE
    },
    Preset {
        name: "node --watch",
        command: r"^node (-\S+ (\S+ )?)*--watch(-path)?\b",
        lines: &[(Building, r"^Restarting '")],
        ..BASE
    },
    Preset {
        name: "tsx watch",
        command: r"^tsx (watch|--watch) ",
        lines: &[(Building, r"\[tsx\] .*Restarting")],
        ..BASE
    },
    Preset {
        name: "flask",
        command: r"^flask (.* )?run( |$)",
        script: Some(r"(?m)\b(Flask|create_app)\((?s:.*)^[^#\n]*\b(app|application)\.run\("),
        serves: Serves::Http,
        lines: &[
            (Signature, r"\* (Serving Flask app|Debug mode:)"),
            (Banner, r"\* Running on"),
            (Built, r"\* Restarting with"),
        ],
        default_port: Some(5000),
        ..BASE
    },
    Preset {
        name: "uvicorn",
        command: r"^uvicorn |^fastapi (dev|run)( |$)",
        script: Some(r"(?m)^[^#\n]*\buvicorn\.run\("),
        serves: Serves::Http,
        lines: &[
            (Signature, r"Uvicorn running on|Started server process \[|Will watch for changes in"),
            (Banner, r"Uvicorn running on"),
            (Failed, r"Process SpawnProcess-[0-9]+:|Error loading ASGI app|Application startup failed"),
            (Built, r"Application startup complete"),
        ],
        default_port: Some(8000),
        ..BASE
    },
    Preset {
        name: "django",
        command: r"^(manage|django-admin|django) runserver(_plus)?( |$)",
        serves: Serves::Http,
        lines: &[
            (Signature, r"Watching for file changes with \w+Reloader|^Django version [0-9]"),
            (Banner, r"(?i)development server (is running )?at"),
            (Failed, r"Exception in thread django-main-thread"),
            // After a failed start, it restarts with no other word.
            (Building, r"Watching for file changes with \w+Reloader"),
        ],
        default_port: Some(8000),
        ..BASE
    },
    Preset {
        name: "streamlit",
        command: r"^streamlit run ",
        serves: Serves::Http,
        lines: &[
            (Signature, r"You can now view your Streamlit app"),
            (Banner, r"^ *(Local )?URL: "),
        ],
        default_port: Some(8501),
        // Otherwise its first start asks for an email address.
        env: &[("STREAMLIT_SERVER_HEADLESS", "true")],
        needs_browser: true,
        ..BASE
    },
    Preset {
        name: "http.server",
        command: r"^http\.server( |$)",
        serves: Serves::Http,
        lines: &[(Signature, r"^Serving HTTPS? on"), (Banner, r"Serving HTTPS? on")],
        default_port: Some(8000),
        ..BASE
    },
    Preset {
        name: "postgres",
        command: r"^(postgres|postmaster)( |$)",
        serves: Serves::Tcp,
        lines: &[
            (Signature, r"LOG: +(starting PostgreSQL|listening on IPv[46] address)"),
            // With a log collector, the ready line goes to a file.
            (Ready, r"database system is ready to accept|redirecting log output"),
            (Building, r"terminating any other active server processes"),
        ],
        default_port: Some(5432),
        // After SIGTERM it waits for every client to leave.
        stop_signal: Some(StopSignal::Int),
        ..BASE
    },
    Preset {
        name: "redis",
        command: r"^(redis|valkey)-server( |$)",
        serves: Serves::Tcp,
        lines: &[
            (Signature, r"(Redis|Valkey) is starting"),
            (Ready, r"[Rr]eady to accept connections"),
        ],
        default_port: Some(6379),
        ..BASE
    },
];
