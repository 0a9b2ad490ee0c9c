// VS Code drops a save's code actions if another extension starts meanwhile, as those for a
// notebook's Markdown do at its first save. So this asks for the fixes once more.
const vscode = require("vscode");

const KIND = "notebook.source.fixAll.devfix";

function isWanted({ notebook, reason }) {
  const chosen = vscode.workspace.getConfiguration("notebook", notebook.uri).get("codeActionsOnSave") ?? {};
  // The most exact setting decides, as for VS Code's own.
  const value = chosen[KIND] ?? chosen["notebook.source.fixAll"] ?? chosen["notebook.source"];
  return reason === vscode.TextDocumentSaveReason.Manual && [true, "explicit", "always"].includes(value);
}

async function fixes(client, notebook) {
  const cell = notebook.getCells().find(({ kind }) => kind === vscode.NotebookCellKind.Code);
  const start = { line: 0, character: 0 };
  const actions =
    cell &&
    (await client.sendRequest("textDocument/codeAction", {
      textDocument: { uri: client.code2ProtocolConverter.asUri(cell.document.uri) },
      range: { start, end: start },
      context: { diagnostics: [], only: [KIND] },
    }));
  return actions?.length ? client.protocol2CodeConverter.asWorkspaceEdit(actions[0].edit) : undefined;
}

exports.fixNotebooksOnSave = (currentClient) =>
  vscode.workspace.onWillSaveNotebookDocument((event) => {
    const client = currentClient();
    if (client?.isRunning() && isWanted(event)) event.waitUntil(fixes(client, event.notebook));
  });
