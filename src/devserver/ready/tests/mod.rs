//! The judge and its waits, on a fake clock.

mod false_signs;
mod in_place;
mod lines;
mod rebuilds;
mod scenarios;
mod simulation;
mod starts;

use simulation::Simulation;

#[test]
fn the_manuals_table_is_the_judges_row_for_row() {
    let manual = include_str!("../../../../docs/dev-processes.md");
    let table = manual
        .lines()
        .skip_while(|line| !line.starts_with("| It is | When |"))
        .skip(2);
    let rows = table.map_while(|line| line.strip_prefix("| ")?.strip_suffix(" |"));
    let comments = include_str!("../rules.rs")
        .lines()
        .filter_map(|line| line.trim().strip_prefix("// "));
    let in_code = Vec::from_iter(comments.filter(|comment| comment.contains(" | ")));
    assert!(!in_code.is_empty());
    assert_eq!(Vec::from_iter(rows), in_code);
}

#[track_caller]
fn play(command: &str, script: &str) {
    Simulation::play(command, None, script);
}
