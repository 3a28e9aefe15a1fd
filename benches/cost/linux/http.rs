//! A small call to an HTTP server, through the proxy and on a connection that is kept open.
//!
//! Both ends read just enough of HTTP to find a body, so that they add as little as they can.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::{Result, ensure};

use super::contender::proxy;
use super::project::Projects;
use super::report::{Report, Samples, table};
use super::server::{SCRIPT, Server};
use super::session::{Session, Transport, echo};
use super::usage::Usage;

/// After the script's name, makes the server listen on the port that follows.
pub const FLAG: &str = "--port";
const CALLS: usize = 10_000;

pub fn round_trip(projects: &Projects, report: &mut Report) -> Result<()> {
    let port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?
        .local_addr()?
        .port();
    let (url, number) = (format!("http://127.0.0.1:{port}/mcp"), port.to_string());
    let words = [proxy(), "--url", &url, "--", "node", SCRIPT, FLAG, &number];
    let mut session = Session::open(&words, &projects.small, Transport::Pipes)?;
    let mut connection = BufReader::new(TcpStream::connect((Ipv4Addr::LOCALHOST, port))?);
    let (params, mut direct, mut proxied) = (echo(100), Samples::default(), Samples::default());
    for _ in 0..CALLS {
        direct.push(post(&mut connection, &params)?);
        proxied.push(session.round_trip(&params)?);
    }

    table(
        "A small call over HTTP",
        "Route | Median, µs | 99th percentile, µs",
    );
    for (route, times) in [("direct", &direct), ("mcp-reload", &proxied)] {
        let [median, slow] = [50, 99].map(|percent| times.percentile_ms(percent) * 1e3);
        println!("| {route} | {median:.0} | {slow:.0} |");
    }
    report.at_most(
        "Small HTTP call, over a direct one",
        proxied.median_ms() - direct.median_ms(),
        0.5,
        "ms",
    );
    report.at_most(
        "Memory with an HTTP server",
        Usage::of(&session)?.memory,
        12.0,
        "MiB",
    );
    Ok(())
}

fn post(connection: &mut BufReader<TcpStream>, params: &str) -> Result<Duration> {
    let body = format!(r#"{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{params}}}"#);
    let began = Instant::now();
    write_message(connection.get_mut(), "POST /mcp HTTP/1.1", body.as_bytes())?;
    ensure!(read_body(connection)?.len() > params.len(), "not a result");
    Ok(began.elapsed())
}

pub fn serve() -> Result<()> {
    let port = env::args().next_back().unwrap_or_default().parse()?;
    for connection in TcpListener::bind((Ipv4Addr::LOCALHOST, port))?.incoming() {
        let connection = BufReader::new(connection?);
        thread::spawn(|| answer_requests(connection));
    }
    Ok(())
}

fn answer_requests(mut connection: BufReader<TcpStream>) -> Result<()> {
    let mut server = Server::load()?;
    loop {
        let (request, mut answer) = (read_body(&mut connection)?, Vec::new());
        if !request.is_empty() {
            server.receive(&request, &mut answer)?;
        }
        let status = if answer.is_empty() {
            "HTTP/1.1 202 Accepted"
        } else {
            "HTTP/1.1 200 OK"
        };
        write_message(connection.get_mut(), status, &answer)?;
    }
}

fn write_message(connection: &mut TcpStream, first_line: &str, body: &[u8]) -> Result<()> {
    let head = format!(
        "{first_line}\r\ncontent-type: application/json\r\ncontent-length: {}\r\n\r\n",
        body.len()
    );
    Ok(connection.write_all(&[head.as_bytes(), body].concat())?)
}

fn read_body(connection: &mut BufReader<TcpStream>) -> Result<Vec<u8>> {
    let (mut line, mut length) = (String::new(), 0);
    while line != "\r\n" {
        line.clear();
        ensure!(
            connection.read_line(&mut line)? > 0,
            "the connection was closed"
        );
        if let Some(value) = line.strip_prefix("content-length:") {
            length = value.trim().parse()?;
        }
    }
    let mut body = vec![0; length];
    connection.read_exact(&mut body)?;
    Ok(body)
}
