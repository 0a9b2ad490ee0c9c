// Starts `devfix server`, which does all the work.
const vscode = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");

let client;
let restarts = Promise.resolve();

async function start(context, outputChannel) {
  // These settings have machine scope, so a project cannot name a program to run.
  const settings = vscode.workspace.getConfiguration("devfix");
  const command = settings.get("path") || "devfix";
  const python = settings.get("python");
  const server = {
    command,
    args: ["server", ...(python ? ["--python", python] : [])],
    // Not the project's folder, where Windows would look for the command first.
    options: { cwd: context.extensionPath },
  };
  const documentSelector = [
    { scheme: "file", language: "python" },
    { scheme: "untitled", language: "python" },
    // Of any language: a notebook's fixes on save are asked of its first cell.
    { scheme: "vscode-notebook-cell" },
  ];
  client = new LanguageClient("devfix", "devfix", server, { documentSelector, outputChannel });
  try {
    await client.start();
  } catch {
    const message = `Cannot start "${command}". Install devfix, or set devfix.path to its command.`;
    vscode.window.showErrorMessage(message, "Open settings").then((chosen) => {
      if (chosen) vscode.commands.executeCommand("workbench.action.openSettings", "devfix.path");
    });
  }
}

async function stop() {
  if (client?.isRunning()) await client.dispose();
}

exports.activate = (context) => {
  const output = vscode.window.createOutputChannel("devfix", { log: true });
  const restart = () => {
    const again = () => start(context, output);
    return (restarts = restarts.then(stop).then(again, again));
  };
  context.subscriptions.push(
    output,
    vscode.commands.registerCommand("devfix.restart", restart),
    vscode.workspace.onDidChangeConfiguration((change) => {
      if (change.affectsConfiguration("devfix")) restart();
    }),
  );
  return restart();
};

exports.deactivate = stop;
