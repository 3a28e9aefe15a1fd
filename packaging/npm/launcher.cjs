#!/usr/bin/env node
// Runs the binary from this platform's package, and gets out of its way.
const { spawn } = require("node:child_process");
const { constants } = require("node:os");

const binary = findBinary();
const args = process.argv.slice(2);

// Node 22.15 and later can become the binary, so that nothing is left between it and the client.
const { execve } = /** @type {any} */ (process);
if (execve && process.platform !== "win32") {
  process.removeAllListeners("warning");
  execve(binary, [binary, ...args], process.env);
} else {
  standBy();
}

/** @returns {string} */
function findBinary() {
  const name = `mcp-reload-${process.platform}-${process.arch}`;
  try {
    return require.resolve(`${name}/mcp-reload${process.platform === "win32" ? ".exe" : ""}`);
  } catch {
    console.error(`error: the package ${name}, which holds the binary, is not installed`);
    console.error("hint: install mcp-reload with its optional dependencies, or build it with cargo");
    process.exit(1);
  }
}

/** Runs the binary on this process's own stdio, and ties their lives together. */
function standBy() {
  const child = spawn(binary, args, { stdio: "inherit" });
  child.on("error", (error) => {
    console.error(`error: cannot run ${binary}: ${error.message}`);
    process.exit(1);
  });

  // On Windows, Node's job object ends the child with this process.
  const guard = process.platform !== "win32" && child.pid ? guardAgainstSigkill(child.pid) : undefined;
  if (guard) {
    for (const signal of /** @type {const} */ (["SIGINT", "SIGTERM", "SIGHUP"])) {
      process.on(signal, () => child.kill(signal));
    }
  }

  child.on("exit", (code, signal) => {
    guard?.kill("SIGKILL");
    process.exit(signal ? 128 + constants.signals[signal] : code);
  });
}

/**
 * A client signals only this process, and SIGKILL cannot be passed on. So a shell reads a pipe that closes when this
 * process dies, and then stops `pid`.
 *
 * @param {number} pid
 */
function guardAgainstSigkill(pid) {
  const script = 'read -r _; kill "$1"';
  const guard = spawn("/bin/sh", ["-c", script, "mcp-reload-guard", String(pid)], {
    stdio: ["pipe", "ignore", "ignore"],
  });
  // Without a shell, the proxy still ends with its input.
  return guard.on("error", () => {});
}
