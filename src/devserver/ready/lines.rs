//! Reads one line of output: whose it is, what it means, and which pages it names.

use std::sync::LazyLock;

use regex::Regex;
use regex::bytes::{RegexSet, RegexSetBuilder};

use super::meaning::Meaning;
use super::presets::{COMMON_LINES, PRESETS, Preset};
use crate::devserver::pattern::Pattern;
use crate::text::Words;

/// What `^` stands for in the patterns of presets.
const LINE_START: &str = r"(?:\A|[\]|:] )";

/// A meaning, and the preset by which a line has it; `None` for the common forms.
pub(super) type Reading = (Meaning, Option<&'static Preset>);

/// Every reading that `line` could have, whichever presets apply.
pub(super) fn readings(line: &str) -> Vec<Reading> {
    static TABLE: LazyLock<(RegexSet, Vec<Reading>)> = LazyLock::new(compile_table);
    let (patterns, readings) = &*TABLE;
    // Nearly every line means nothing, and this test is the cheaper one.
    if !patterns.is_match(line.as_bytes()) {
        return Vec::new();
    }
    // A server that is sent bad JSON logs a SyntaxError, though its code is sound.
    let is_about_data = line.contains("SyntaxError") && line.contains("JSON");
    let matches = patterns.matches(line.as_bytes()).into_iter();
    let mut found = Vec::from_iter(matches.map(|index| readings[index]));
    found.retain(|(meaning, _)| !(is_about_data && *meaning == Meaning::Broken));
    found
}

fn compile_table() -> (RegexSet, Vec<Reading>) {
    let of_presets = PRESETS.iter().map(|preset| (preset.lines, Some(preset)));
    let (mut patterns, mut readings) = (Vec::new(), Vec::new());
    for (lines, preset) in of_presets.chain([(COMMON_LINES, None)]) {
        for (meaning, pattern) in lines {
            let pieces = pattern.split("[^").map(|it| it.replace('^', LINE_START));
            patterns.push(Vec::from_iter(pieces).join("[^"));
            readings.push((*meaning, preset));
        }
    }
    let set = RegexSetBuilder::new(patterns).unicode(false).build();
    (set.expect("built-in patterns are valid"), readings)
}

/// The label that `turbo`, `pnpm -r`, `honcho` or `concurrently` puts before a program's lines. One
/// such as `[api]` counts only if the run `is_shared`, since other programs print that too.
pub(super) fn label(line: &str, is_shared: bool) -> Option<&str> {
    static LABEL: Pattern = Pattern::new(concat!(
        r"^(?:\[([0-9]{1,2})\](?: |$)",
        r"|(?:[0-9:]{8} )?system +\| (\S+) started",
        r"|(?:[0-9:]{8} )?([A-Za-z][[:word:]-]*\.[0-9]+) +\|",
        r"|([@[:word:]][[:word:]./-]*):(?:dev|start|serve|watch)[[:word:]:-]*:(?: |$)",
        r"|([@[:word:]][[:word:]./-]*) (?:dev|start|serve|watch)[[:word:]:-]*[:$](?: |$))",
    ));
    static NAME: Pattern =
        Pattern::new(r"^(?:\[([A-Za-z][[:word:]:.-]*) *\]|([a-z][[:word:]-]*) +\|)(?: |$)");
    const OWN_TAGS: Words = Words("nodemon nest system watch debug info warn warning error");
    let name = || first_group(&NAME, line).filter(|name| !OWN_TAGS.has(&name.to_lowercase()));
    first_group(&LABEL, line).or_else(|| is_shared.then(name)?)
}

fn first_group<'a>(pattern: &Regex, line: &'a str) -> Option<&'a str> {
    let groups = pattern.captures(line)?;
    Some(groups.iter().skip(1).flatten().next()?.as_str())
}

/// Whether `text`, as the last thing printed, asks for an answer.
pub(super) fn is_prompt(text: &str) -> bool {
    static PROMPT: Pattern = Pattern::new(concat!(
        r"(?i)[(\[]y(es)?/no?[)\]]|\?( \(.*\))?( ?[›»>:])?$|^\? ",
        r"|(?-u:\b(password|passphrase|enter|select|choose|email)\b).*:$|press (enter|any key) to continue",
    ));
    PROMPT.is_match(text)
}

/// The paths to request for the files and routes that a line about a rebuild names.
pub(super) fn named_paths(line: &str) -> Vec<String> {
    static NAMES: Pattern = Pattern::new(
        r"(?:hmr update|page reload|\[watch\]|Compil(?:ed|ing)) +([^ ,]*[/.][^ ,]*(?:, [^ ,]+)*)",
    );
    static ROUTE: Pattern = Pattern::new(
        r"^/src/(?:routes|pages)(/.*?)??(?:/(?:\+[[:word:].]+|index\.[[:word:]]+)|\.(?:astro|mdx?))$",
    );
    let mut paths = Vec::new();
    for name in first_group(&NAMES, line)
        .unwrap_or("")
        .split_terminator(", ")
    {
        let path = format!("/{}", name.trim_start_matches('/'));
        // A route with a parameter has no one URL.
        if path.contains(['[', '(']) || path.contains("..") || !path.is_ascii() {
            continue;
        }
        if let Some(route) = ROUTE.captures(&path) {
            paths.push(route.get(1).map_or("/", |route| route.as_str()).to_owned());
        }
        // A file that only the server loads does not compile for a browser, and a request to an
        // API can have effects.
        let is_for_server =
            line.contains("(ssr)") || line.contains("[watch]") || path.starts_with("/api/");
        if !is_for_server {
            paths.push(path);
        }
    }
    paths
}
