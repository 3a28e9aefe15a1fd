//! What is known of each framework, as one table. Patterns here are case-sensitive.

/// One way of running a framework's dev server or watcher.
#[derive(Debug)]
pub(crate) struct Preset {
    pub(crate) name: &'static str,
    /// Matches the program's bare name and its arguments, joined by spaces.
    pub(super) command: &'static str,
    /// Matches the text of a Python script that starts the framework by itself.
    pub(super) script: Option<&'static str>,
    /// The line that gives its URL. With one, ready means that a port of this run answers HTTP.
    pub(super) banner: Option<&'static str>,
    /// A line that has to appear before it is ready.
    pub(super) required: Option<&'static str>,
    /// A failure after which the process stays alive. Those that end it need no pattern.
    pub(super) fatal: Option<&'static str>,
    /// An error that fails a rebuild, but leaves the server answering.
    pub(super) error: Option<&'static str>,
    pub(super) rebuilding: Option<&'static str>,
    pub(super) rebuilt: Option<&'static str>,
    /// It compiles a page only when asked for it, so a rebuild has to be checked by asking.
    pub(super) compiles_on_request: bool,
    /// Variables to set, unless the config does.
    pub(super) env: &'static [(&'static str, &'static str)],
}

const NONE: Preset = Preset {
    name: "",
    command: "",
    script: None,
    banner: None,
    required: None,
    fatal: None,
    error: None,
    rebuilding: None,
    rebuilt: None,
    compiles_on_request: false,
    env: &[],
};

const TRACEBACK: Option<&str> = Some(r"Traceback \(most recent call last\)");

const ASTRO: Preset = Preset {
    name: "astro",
    command: r"^astro preview( |$)",
    banner: Some(r"\bLocal\b|server running at"),
    error: Some(r#"\[ERROR\]|"level":"error""#),
    rebuilt: Some(r#"\[watch\]|"label":"watch"|hmr update|page reload"#),
    compiles_on_request: true,
    ..NONE
};

const WEBPACK_WATCH: Preset = Preset {
    name: "webpack",
    command: r"^webpack(-cli)? (watch|w|(.* )?(--watch|-w))( |$)",
    required: Some(r"\b[Cc]ompiled (successfully|with (\d+ )?warnings?)"),
    fatal: Some(r"\bcompiled with \d+ errors?|Failed to compile"),
    rebuilding: Some(r"\bCompiling\.\.\.|Compiler .*starting"),
    ..NONE
};

const UVICORN: Preset = Preset {
    name: "uvicorn",
    command: r"^uvicorn ",
    script: Some(r"(?m)^[^#\n]*\buvicorn\.run\("),
    banner: Some(r"Uvicorn running on"),
    fatal: Some(r"Process SpawnProcess-\d+:"),
    error: TRACEBACK,
    rebuilding: Some(r"Reloading\.\.\."),
    rebuilt: Some(r"Application startup complete"),
    ..NONE
};

/// The first row that matches a command is the one used.
pub(super) static PRESETS: [Preset; 12] = [
    Preset {
        name: "next",
        command: r"^next($| (dev|start)( |$)| -)",
        banner: Some(r"- Local:|started server on"),
        error: Some(r"⨯ |Failed to compile|\berror +- "),
        rebuilding: Some(r"Restarting the server"),
        rebuilt: Some(r"✓ (Compiled|Ready)|compiled .*successfully"),
        compiles_on_request: true,
        ..NONE
    },
    Preset {
        name: "vite",
        command: r"^vite($| (dev|serve|preview)( |$)| [-./])",
        banner: Some(r"\bLocal:"),
        error: Some(r"Internal server error|Pre-transform error|server restart failed"),
        rebuilding: Some(r"restarting server"),
        rebuilt: Some(r"\[vite\].* (hmr update|page reload|server restarted)"),
        compiles_on_request: true,
        ..NONE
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
        required: Some(r"Convex functions ready"),
        fatal: Some(r"✖ |✘ \[ERROR\]"),
        rebuilding: Some(r"Preparing Convex functions"),
        ..NONE
    },
    Preset {
        command: r"^(webpack(-cli)? (.* )?(serve|server|s)|webpack-dev-server)( |$)",
        banner: Some(r"Loopback:|Project is running at"),
        ..WEBPACK_WATCH
    },
    WEBPACK_WATCH,
    Preset {
        name: "flask",
        command: r"^flask (.* )?run( |$)",
        script: Some(r"(?m)\b(Flask|create_app)\((?s:.*)^[^#\n]*\b(app|application)\.run\("),
        banner: Some(r"\* Running on"),
        error: TRACEBACK,
        rebuilding: Some(r"\* Detected change in"),
        rebuilt: Some(r"\* Restarting with"),
        ..NONE
    },
    Preset {
        command: r"^uvicorn (.* )?--reload( |$)",
        script: Some(r"(?m)^[^#\n]*\buvicorn\.run\([^)]*\breload *= *True"),
        fatal: Some(
            r"Process SpawnProcess-\d+:|Error loading ASGI app|Application startup failed|^(Syntax|Indentation)Error:",
        ),
        ..UVICORN
    },
    UVICORN,
    Preset {
        name: "django",
        command: r"^(manage|django-admin|django) runserver(_plus)?( |$)",
        banner: Some(r"(?i)development server (is running )?at"),
        fatal: Some(r"Exception in thread django-main-thread|^(Syntax|Indentation)Error:"),
        error: TRACEBACK,
        rebuilding: Some(r"changed, reloading"),
        rebuilt: Some(r"Starting .*development server at"),
        ..NONE
    },
    Preset {
        name: "http.server",
        command: r"^http\.server( |$)",
        banner: Some(r"Serving HTTPS? on"),
        ..NONE
    },
];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_pattern_compiles() {
        for preset in &PRESETS {
            let patterns = [
                Some(preset.command),
                preset.script,
                preset.banner,
                preset.required,
                preset.fatal,
                preset.error,
                preset.rebuilding,
                preset.rebuilt,
            ];
            for pattern in patterns.into_iter().flatten() {
                regex::Regex::new(pattern).unwrap();
            }
        }
    }
}
