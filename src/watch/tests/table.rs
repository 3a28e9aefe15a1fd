//! What a change means, and when a process is stale, with no disk.

use std::collections::BTreeMap;
use std::path::Path;

use crate::project::{Role, Root, RootKind, Rules, Scope};
use crate::watch::NotReloaded::{self, MayBeCached, MayBeRead, NeverLoaded, OutsideProject};
use crate::watch::input::Effect::{self, Note, Nothing, Reload};
use crate::watch::input::{Circumstances, HowUsed};
use crate::watch::inputs::Inputs;
use crate::watch::print::Print;
use crate::watch::reason::{Basis, Reason, effect};
use crate::watch::tree::Change;

#[test]
#[rustfmt::skip]
fn the_effect_of_each_reason_on_each_basis() {
    use Reason::*;
    let noted = |why| [Note(why), Note(why), Note(why), Reload];
    let table: [(&[Reason], [Effect; 4]); 9] = [
        (&[Named, Argument, Manifest, Module, ReadAtStart, Missed, Listed, Packages, Requested, Link, Touched], [Reload; 4]),
        (&[Code], [Note(NeverLoaded), Reload, Reload, Reload]),
        (&[Data], [Nothing, Note(MayBeRead), Note(MayBeRead), Reload]),
        (&[ReadLater], noted(MayBeCached)),
        (&[Shared], noted(NotReloaded::Shared)),
        (&[Reason::OutsideProject, Installed], noted(NotReloaded::OutsideProject)),
        (&[OutsideWatch], [Note(NotReloaded::OutsideWatch); 4]),
        (&[Source, Test, Other], [Nothing, Nothing, Nothing, Reload]),
        (&[ServerWrites, Output, Ignored, Unrelated], [Nothing; 4]),
    ];
    for (reasons, expected) in table {
        for &reason in reasons {
            let bases = [Basis::Report, Basis::Inference, Basis::Build, Basis::Failed];
            assert_eq!(bases.map(|basis| effect(reason, basis)), expected, "{reason:?}");
        }
    }
}

/// A server of the project in `/p` that began at time 10, and has a complete report.
struct Imagined {
    rules: Rules,
    inputs: Inputs,
}

impl Imagined {
    fn new(used: &[(&str, HowUsed)], sealed: Option<i64>) -> Self {
        let mut scope = Scope::default();
        scope.roots.push(Root {
            path: "/p".into(),
            kind: RootKind::Project,
            build: None,
        });
        let mut inputs = Inputs::begin(10, None);
        inputs.used = used.iter().map(|(path, how)| (path.into(), *how)).collect();
        (inputs.sealed, inputs.is_reported) = (sealed, true);
        Self {
            rules: Rules::new(scope),
            inputs,
        }
    }

    /// Saves `path` at `time`, from one content to another, and gives the effects. 0 is no file.
    fn save(&mut self, path: &str, before: Option<u64>, after: u64, time: i64) -> Vec<Effect> {
        let print = |bytes| match bytes {
            0 => Print::Missing,
            _ => Print::Of(0, Some(bytes)),
        };
        let role = if path.ends_with(".py") {
            Role::Code
        } else {
            Role::Data
        };
        let change = Change {
            path: path.into(),
            role: Path::new(path).starts_with("/p").then_some(role),
            is_link: false,
            before: before.map(print),
            after: print(after),
            time: Some(time),
            is_touch: false,
        };
        let cx = Circumstances {
            rules: &self.rules,
            written: &BTreeMap::new(),
            is_starting: false,
        };
        self.inputs.on_change(&change, false, &cx);
        self.inputs
            .differences(&cx)
            .iter()
            .map(|it| it.effect)
            .collect()
    }
}

#[test]
fn a_process_is_stale_only_while_an_input_differs() {
    for (path, how, expected) in [
        ("/p/a.py", HowUsed::Module, Reload),
        ("/p/a.json", HowUsed::ReadAtStart, Reload),
        ("/p/a.json", HowUsed::ReadLater, Note(MayBeCached)),
        (
            "/elsewhere/a.json",
            HowUsed::ReadAtStart,
            Note(OutsideProject),
        ),
    ] {
        let mut server = Imagined::new(&[(path, how)], Some(20));
        assert_eq!(server.save(path, Some(1), 1, 30), []);
        assert_eq!(server.save(path, Some(1), 2, 31), [expected]);
        assert_eq!(server.save(path, Some(2), 3, 32), [expected]);
        assert_eq!(server.save(path, Some(3), 1, 33), []);
    }
}

#[test]
fn what_changes_during_a_start_is_unknown_unless_it_is_data() {
    let mut server = Imagined::new(&[("/p/a.py", HowUsed::Module)], None);
    assert_eq!(server.save("/p/state.json", Some(1), 2, 11), []);
    assert_eq!(server.save("/p/a.py", Some(1), 2, 11), [Reload]);
    assert_eq!(server.save("/p/a.py", Some(2), 1, 12), [Reload]);
}

#[test]
fn a_file_that_is_found_late_counts_only_if_it_is_newer_than_the_process() {
    let mut server = Imagined::new(&[], Some(20));
    assert_eq!(server.save("/p/old.py", None, 1, 9), []);
    assert_eq!(server.save("/p/new.py", None, 1, 10), [Note(NeverLoaded)]);
}

#[test]
fn only_coming_and_going_counts_in_a_listed_folder() {
    let mut server = Imagined::new(&[("/p/tools", HowUsed::Listed)], Some(20));
    assert_eq!(server.save("/p/tools/a.json", Some(1), 2, 30), [Nothing]);
    assert_eq!(server.save("/p/tools/a.json", Some(2), 0, 31), [Reload]);
    assert_eq!(server.save("/p/tools/a.json", Some(0), 2, 32), [Nothing]);
}
