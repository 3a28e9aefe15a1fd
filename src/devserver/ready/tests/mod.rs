//! The judge and its waits, on a fake clock.

mod lines;
mod scenarios;
mod simulation;
mod starts;
