//! What single lines are taken to mean.

use crate::devserver::ready::lines;
use crate::devserver::ready::meaning::Meaning;

fn common_meaning(line: &str) -> Option<Meaning> {
    let common = lines::readings(line)
        .into_iter()
        .filter(|(_, preset)| preset.is_none());
    common.map(|(meaning, _)| meaning).min()
}

#[test]
fn the_usual_forms_are_known_without_a_preset() {
    let cases: [(Option<Meaning>, &[&str]); 7] = [
        (
            Some(Meaning::Crashed),
            &[
                "[1] Node.js v24.23.0",
                "panic: runtime error: index out of range [3]",
                "thread 'main' (12) panicked at src/main.rs:2:5:",
                "[api] node api.js exited with code 1",
                "Failed running 'app.js'. Waiting for file changes before restarting...",
            ],
        ),
        (
            Some(Meaning::Failed),
            &[
                "web:dev: a.ts(1,7): error TS2322: Type 'string' is not assignable",
                "error[E0308]: mismatched types",
                "./main.go:7:2: undefined: x",
                "src/a.c:3: error: expected ';'",
                "/app/a.ts:1:6: ERROR: Expected identifier",
                "[12:00:01] failed to build, error: exit status 1",
                "error   build failed in 0.08s",
            ],
        ),
        (
            Some(Meaning::Broken),
            &[
                "12:00:01 web.1 | IndentationError: unexpected indent",
                "╰ SyntaxError: invalid syntax",
                "Sphinx exited with exit code: 2",
            ],
        ),
        (
            Some(Meaning::Error),
            &[
                "SyntaxError: Unexpected token } in JSON at position 4",
                "Error: connect ECONNREFUSED 127.0.0.1:6379",
                "2026-01-02T07:15:07: ERROR: no such user",
                "views.py:12: ERROR: no such user",
                "django.db.utils.OperationalError: no such table",
                "app.rb:1:in `<main>': undefined local variable (NameError)",
                "listen tcp :8080: bind: address already in use",
            ],
        ),
        (
            Some(Meaning::Building),
            &[
                "[12:00:01] building...",
                "[INFO] 12:00:01 Restarting: /app/a.ts has been modified",
                "[Running 'cargo run']",
                "1 change detected",
            ],
        ),
        (
            Some(Meaning::Built),
            &[
                "[watch] build finished, watching for changes...",
                "✓ built in 120ms",
            ],
        ),
        (
            None,
            &[
                "the build/failed page",
                "job 7: 0 errors, 0 failed",
                "Restarting job 5 after a pause",
                "WARNING: This is a development server.",
                "    at new TypeError (node:internal/errors:1:1)",
            ],
        ),
    ];
    for (meaning, lines) in cases {
        for line in lines {
            assert_eq!(common_meaning(line), meaning, "{line}");
        }
    }
}

#[test]
fn labels_are_those_of_runners() {
    for (line, label) in [
        ("[0] ready", Some("0")),
        ("@shop/web:dev: ready", Some("@shop/web")),
        ("apps/web dev$ vite", Some("apps/web")),
        (
            "19:55:29 system   | worker.1 started (pid=10858)",
            Some("worker.1"),
        ),
        ("19:55:29 web.1    | ready", Some("web.1")),
        ("[4123] Puma starting", None),
        ("[nodemon] starting", None),
        ("  1 | const = ;", None),
    ] {
        assert_eq!(lines::label(line, false), label, "{line}");
    }
}

#[test]
fn a_rebuilt_file_is_requested_with_its_route() {
    for (line, paths) in [
        (
            "[vite] (client) hmr update /src/a.tsx, /src/b.css",
            "/src/a.tsx /src/b.css",
        ),
        (
            "[vite] page reload src/routes/about/+page.svelte",
            "/about /src/routes/about/+page.svelte",
        ),
        ("[vite] (ssr) page reload src/routes/+page.server.ts", "/"),
        ("[watch] src/pages/blog/index.astro", "/blog"),
        ("[vite] page reload src/routes/[id]/+page.svelte", ""),
        (" ✓ Compiled /about in 1.2s", "/about"),
        (" ✓ Compiled /api/send in 1.2s", ""),
        (" ✓ Compiled in 1.2s", ""),
    ] {
        assert_eq!(lines::named_paths(line).join(" "), paths, "{line}");
    }
}
