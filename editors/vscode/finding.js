// Which devfix to start, and which interpreter verifies its fixes.
const { execFile } = require("node:child_process");
const { existsSync } = require("node:fs");
const { homedir } = require("node:os");
const path = require("node:path");
const vscode = require("vscode");

const ENVIRONMENTS = [".venv", "venv", ".conda"];
const INTERPRETERS = ["bin/python", "Scripts/python.exe", "python.exe"];

/** The Python extension's environments, if it is installed and may run. */
async function pythonEnvironments() {
  const python = vscode.workspace.isTrusted && vscode.extensions.getExtension("ms-python.python");
  return python ? (await python.activate().then(undefined, () => undefined))?.environments : undefined;
}

/** What the workspace chooses may be run only if the workspace is trusted. */
function trustedFolders() {
  return vscode.workspace.isTrusted ? (vscode.workspace.workspaceFolders ?? []) : [];
}

async function projectInterpreters() {
  const environments = await pythonEnvironments();
  const active = environments?.getActiveEnvironmentPath(trustedFolders()[0]?.uri);
  const selected = active && (await environments.resolveEnvironment(active))?.executable.uri?.fsPath;
  const inFolders = trustedFolders().flatMap(({ uri }) =>
    ENVIRONMENTS.flatMap((name) => INTERPRETERS.map((file) => path.join(uri.fsPath, name, file))),
  );
  return [...new Set([selected, ...inFolders])].filter((file) => file && existsSync(file));
}

/** A setting's value. A bare name is left for PATH, and a relative path starts at the workspace. */
function setting(name) {
  const value = vscode.workspace.getConfiguration("devfix").get(name).replace(/^~(?=[\\/])/, homedir);
  const folder = trustedFolders()[0]?.uri.fsPath;
  const isPath = /^\.|[\\/]/.test(value);
  return folder && isPath ? path.resolve(folder, value) : value;
}

function runs({ command, args }, cwd) {
  return new Promise((resolve) =>
    execFile(command, [...args, "--version"], { cwd, timeout: 60_000 }, (error) => resolve(!error)),
  );
}

/** Gives `server`, or else the `advice` for the user. */
async function findDevfix(cwd) {
  const named = setting("path");
  const interpreters = await projectInterpreters();
  const inEnvironments = interpreters.map((python) => ({ command: python, args: ["-m", "devfix"], python }));
  const candidates = named ? [{ command: named, args: [] }] : [...inEnvironments, { command: "devfix", args: [] }];
  for (const candidate of candidates) {
    if (await runs(candidate, cwd)) {
      const python = setting("python") || candidate.python;
      const args = [...candidate.args, "server", ...(python ? ["--python", python] : [])];
      return { server: { command: candidate.command, args, options: { cwd } } };
    }
  }
  if (named) return { advice: `devfix.path names ${named}, which does not run. Correct it, or clear it.` };
  const install = `${interpreters[0] ?? "python"} -m pip install PATH-OR-GIT-URL-OF-DEVFIX`;
  const trust = vscode.workspace.isTrusted ? "" : " An environment of this workspace is used once you trust it.";
  return { advice: `devfix is not installed here. Run "${install}", or set devfix.path.${trust}` };
}

module.exports = { findDevfix, pythonEnvironments };
