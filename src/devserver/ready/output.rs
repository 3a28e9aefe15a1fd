//! Turns a run's output into signs, and hands each to the program that printed it.

use std::time::Instant;

use regex::Regex;

use super::addresses::Claim;
use super::checks::Mode;
use super::judge::Judge;
use super::lines::{self, Reading};
use super::meaning::Meaning;
use super::port::Port;
use super::presets::Serves;
use super::program::Program;
use super::round::{Awaits, Sign};
use crate::devserver::log::{Chunk, LogLine, LogSource};

/// Output can hold any number of things that look like labels.
const MAX_PROGRAMS: usize = 32;
/// How many of the files and routes that a program has named are requested.
const MAX_NAMED_PATHS: usize = 8;
/// A fragment is looked up in the presets only if it is this short.
const MAX_FRAGMENT_BYTES: usize = 1_000;

impl Judge {
    /// Reads a piece of output, and keeps it in the log if it is a whole line.
    pub(crate) fn take_output(&mut self, source: LogSource, piece: Chunk<'_>, now: Instant) {
        let (Chunk::Line(text) | Chunk::Fragment(text)) = piece;
        let (line, is_fragment) = (self.log.entry(source, text), piece != Chunk::Line(text));
        if !is_fragment {
            self.log.push(source, text);
        }
        self.last_line = now;
        let is_short = !is_fragment || text.len() <= MAX_FRAGMENT_BYTES;
        let known = if is_short { text } else { "" };
        // A question that ends its line is one only if it lists the answers.
        let may_ask = !self.was_ready && (is_fragment || known.ends_with([']', ')']));
        self.prompt = (may_ask && lines::is_prompt(known)).then(|| (known.to_owned(), now));
        let index = self.program_for(known, now);
        let readings = self.readings(index, known);
        if let Some(sign) = self.read(index, line, &readings, is_fragment, now) {
            self.take(index, sign, now);
        }
    }

    /// What `line` shows of the program at `index`.
    fn read(
        &mut self,
        index: usize,
        line: LogLine,
        readings: &[Reading],
        is_fragment: bool,
        now: Instant,
    ) -> Option<Sign> {
        let has = |meaning| readings.iter().any(|reading| reading.0 == meaning);
        if !is_fragment && !has(Meaning::Request) {
            self.read_addresses(index, &line.text, has(Meaning::Banner));
        }
        // The line that a fragment becomes, or one that the judge's request causes, is no new match.
        let is_echo = self.ports_of(index).any(|port| port.is_answering(now));
        let program = &mut self.programs[index];
        let is_repeat = is_fragment || (is_echo && !program.round.is_at_work());
        program.traits.has_printed = true;
        // A fragment is read again if it becomes a line, and must not count as two builds.
        let counts = |(meaning, _): &Reading| match meaning {
            Meaning::Ready => !is_fragment || !program.unready.is_empty(),
            other => !is_fragment || matches!(other, Meaning::Failed | Meaning::Building),
        };
        let matches = |it: &Option<Regex>| it.as_ref().is_some_and(|it| it.is_match(&line.text));
        match readings.first().copied().filter(counts) {
            _ if matches(&self.checks.fail_pattern) => {
                self.has_matched_fail_pattern = true;
                Some(Sign::Erred(line, (Meaning::Failed, None)))
            }
            reading if (self.lacks_pattern || !is_repeat) && matches(&self.checks.pattern) => {
                self.lacks_pattern = false;
                let preset = reading.and_then(|it| it.1).or(program.reporter());
                Some(Sign::Built(preset, Awaits::Nothing))
            }
            // The output of tests and linters is full of errors, and only their exit counts.
            _ if self.checks.mode == Mode::Exit => None,
            Some(reading) if reading.0.is_error() => Some(Sign::Erred(line, reading)),
            Some((Meaning::Building, preset)) => Some(Sign::Began(preset)),
            Some((Meaning::Done, _)) => Some(Sign::Done),
            Some(reading @ (Meaning::Ready | Meaning::Built, _)) => {
                self.read_success(index, reading, &line.text)
            }
            _ => {
                let error = program.round.error.as_mut().filter(|_| !is_fragment);
                let is_of_error = error.is_some_and(|error| error.follow(&line, now));
                (!is_of_error && !has(Meaning::Request)).then_some(Sign::Stirred)
            }
        }
    }

    fn read_addresses(&mut self, index: usize, text: &str, is_banner: bool) {
        if self.addresses.read(text, index, is_banner) {
            self.programs[index].traits.says_it_listens = true;
            for port in self.ports.iter_mut().filter(|port| port.owner.is_some()) {
                port.owner = self.addresses.owner(port.number()).or(port.owner);
            }
        }
    }

    fn read_success(&mut self, index: usize, reading: Reading, text: &str) -> Option<Sign> {
        let (program, (meaning, preset)) = (&mut self.programs[index], reading);
        let serves = preset.map_or(Serves::Nothing, |preset| preset.serves);
        if serves == Serves::PagesOnRequest {
            let (named, paths) = (&mut program.named_paths, lines::named_paths(text));
            named.retain(|known| !paths.contains(known));
            named.extend(paths);
            named.drain(..named.len().saturating_sub(MAX_NAMED_PATHS));
        }
        let is_building = program.round.is_building();
        let is_own_server = |it: &Port| self.addresses.claim(it.number()) != Some(Claim::Banner);
        let awaits = match serves {
            // Such a server may print its line when it already answers.
            Serves::Http if meaning == Meaning::Built && !is_building => return None,
            _ if !self.was_ready => Awaits::Server,
            // A server may now be restarted with what was compiled.
            Serves::Nothing if self.ports_of(index).any(is_own_server) => Awaits::Guess,
            _ => Awaits::Nothing,
        };
        Some(Sign::Built(preset, awaits))
    }

    /// What `text` means for this program, gravest first. It adopts any preset that the text shows.
    fn readings(&mut self, index: usize, text: &str) -> Vec<Reading> {
        let (mut readings, is_mixed) = (lines::readings(text), self.is_mixed(index));
        let program = &mut self.programs[index];
        for &(meaning, preset) in &readings {
            let Some(preset) = preset else {
                program.traits.watches |= meaning == Meaning::Signature;
                continue;
            };
            // The command's own row knows best how the framework is run.
            let expected = self.checks.presets().find(|it| *it == preset);
            // Frameworks share words such as `Local:`, so one is enough for a program.
            if meaning == Meaning::Signature || (expected.is_some() && program.presets.is_empty()) {
                program.adopt(expected.unwrap_or(preset));
            }
        }
        readings.retain(|(_, preset)| preset.is_none_or(|it| program.presets.contains(&it)));
        // Such a server stays up, and compiles the file again when it is next asked for it.
        if program.serves(Serves::PagesOnRequest) && !is_mixed {
            for reading in &mut readings {
                if let (Meaning::Failed | Meaning::Broken, None) = reading {
                    reading.0 = Meaning::PageError;
                }
            }
        }
        readings.sort_by_key(|(meaning, preset)| (*meaning, preset.is_none()));
        readings
    }

    fn program_for(&mut self, text: &str, now: Instant) -> usize {
        let Some(label) = lines::label(text, self.is_shared) else {
            return 0;
        };
        if let Some(index) = self.programs.iter().position(|it| it.label == label) {
            return index;
        }
        // Labels are not looked for once the one program of a command is known.
        let has_sole_program = !self.is_shared && !self.programs[0].presets.is_empty();
        if has_sole_program || self.programs.len() == MAX_PROGRAMS {
            return 0;
        }
        self.is_shared = true;
        self.programs.push(Program::new(label, now));
        self.programs.len() - 1
    }
}
