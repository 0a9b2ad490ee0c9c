// Starts `devfix server`, which does all the work.
const vscode = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");
const { findDevfix, pythonEnvironments } = require("./finding");
const { fixNotebooksOnSave } = require("./saving");

let client;
let restarts = Promise.resolve();

async function start(context, outputChannel) {
  // Not the project's folder, where Windows and `python -m` would look first.
  const { server, advice } = await findDevfix(context.extensionPath);
  if (!server) return offerHelp(advice);
  const documentSelector = [
    { scheme: "file", language: "python" },
    { scheme: "untitled", language: "python" },
    // Of any language: a notebook's fixes on save are asked of its first cell.
    { scheme: "vscode-notebook-cell" },
  ];
  const initializationOptions = { pythonSetting: "devfix.python" };
  const options = { documentSelector, outputChannel, initializationOptions };
  client = new LanguageClient("devfix", "devfix", server, options);
  await client.start().catch(() => {}); // the client has shown why
}

function offerHelp(advice) {
  const commands = {
    "Try again": ["devfix.restart"],
    "Open settings": ["workbench.action.openSettings", "devfix.path"],
  };
  vscode.window.showErrorMessage(advice, ...Object.keys(commands)).then((chosen) => {
    if (chosen) vscode.commands.executeCommand(...commands[chosen]);
  });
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
  const followInterpreter = async () =>
    (await pythonEnvironments())?.onDidChangeActiveEnvironmentPath(restart, null, context.subscriptions);
  context.subscriptions.push(
    output,
    vscode.commands.registerCommand("devfix.restart", restart),
    vscode.workspace.onDidChangeConfiguration((change) => {
      if (change.affectsConfiguration("devfix")) restart();
    }),
    vscode.workspace.onDidGrantWorkspaceTrust(() => followInterpreter().then(restart)),
    fixNotebooksOnSave(() => client),
  );
  followInterpreter();
  return restart();
};

exports.deactivate = stop;
