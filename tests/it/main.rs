//! End-to-end tests: the real binary, real processes, and a scratch project for each test.

#![allow(clippy::unwrap_used, clippy::print_stderr, reason = "test code")]

mod commands;
mod devserver;
mod fixture;
mod init;
mod proxy;
mod requirements;
mod support;
mod watching;
