// Packs the npm tarballs: one for each platform's binary, and the launcher that depends on them.
//
// Usage: node packaging/npm/pack.mjs OUT [PLATFORM=BINARY...]
// PLATFORM is as Node names it, such as linux-x64. The default is this machine's release build.
import { execFileSync, execSync } from "node:child_process";
import { chmodSync, copyFileSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { fileURLToPath } from "node:url";

const root = fileURLToPath(new URL("../..", import.meta.url));
const cargo = JSON.parse(
  execFileSync("cargo", ["metadata", "--no-deps", "--format-version=1"], { cwd: root, encoding: "utf8" }),
);
const { name, version, description, license, keywords } = cargo.packages[0];

const [out, ...builds] = process.argv.slice(2);
if (!out || builds.some((build) => !/^\w+-\w+=./.test(build))) {
  console.error("usage: node packaging/npm/pack.mjs OUT [PLATFORM=BINARY...]");
  process.exit(2);
}
if (builds.length === 0) {
  const binary = join(cargo.target_directory, "release", executable(process.platform));
  builds.push(`${process.platform}-${process.arch}=${binary}`);
}
mkdirSync(out, { recursive: true });

/** @type {Record<string, string>} */
const optionalDependencies = {};
for (const build of builds) {
  const [platform] = build.split("=");
  const [os, cpu] = platform.split("-");
  optionalDependencies[`${name}-${platform}`] = version;
  pack(
    {
      name: `${name}-${platform}`,
      description: `The ${name} binary for ${platform}`,
      os: [os],
      cpu: [cpu],
      preferUnplugged: true,
    },
    { [executable(os)]: build.slice(platform.length + 1) },
  );
}
pack(
  { name, description, keywords, bin: { [name]: "launcher.cjs" }, engines: { node: ">=20" }, optionalDependencies },
  { "launcher.cjs": join(root, "packaging/npm/launcher.cjs") },
);

/** @param {string} os */
function executable(os) {
  return os === "win32" ? `${name}.exe` : name;
}

/**
 * @param {object} manifest
 * @param {Record<string, string>} programs The source of each executable file, by its name in the package.
 */
function pack(manifest, programs) {
  const folder = mkdtempSync(join(tmpdir(), `${name}-`));
  try {
    writeFileSync(join(folder, "package.json"), JSON.stringify({ ...manifest, version, license }, null, 2));
    for (const file of ["LICENSE", "README.md"]) copyFileSync(join(root, file), join(folder, file));
    for (const [file, source] of Object.entries(programs)) {
      copyFileSync(source, join(folder, file));
      chmodSync(join(folder, file), 0o755);
    }
    const env = { ...process.env, npm_config_pack_destination: resolve(out) };
    execSync("npm pack --loglevel=warn", { cwd: folder, env, stdio: "inherit" });
  } finally {
    rmSync(folder, { recursive: true });
  }
}
