//! The four requirements, a module for each and a test for each sentence.

mod reload_01_proxy;
mod reload_02_swap;
mod reload_03_failures;
mod reload_04_state;
