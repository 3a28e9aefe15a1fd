//! `cargo bench [FILTER]`: what the proxy costs, beside no proxy and a bare byte relay.

#![allow(clippy::print_stdout, reason = "the tables are the product")]

#[cfg(target_os = "linux")]
mod linux;

#[cfg(target_os = "linux")]
fn main() -> anyhow::Result<()> {
    linux::main()
}

#[cfg(not(target_os = "linux"))]
fn main() {
    println!("The benchmark reads /proc, so it runs only on Linux.");
}
