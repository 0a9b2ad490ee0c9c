"""The rules of the protocol's life cycle that pygls leaves out."""

from __future__ import annotations

from typing import Any

from lsprotocol import types
from pygls.exceptions import JsonRpcException, JsonRpcInvalidRequest
from pygls.protocol import LanguageServerProtocol

# The server handles these itself. pygls ends lines at form feeds and U+2028 when it applies a
# change, keeps a future for every notification, and lets a cancelled command run on.
_OWN = (
    types.TEXT_DOCUMENT_DID_OPEN,
    types.TEXT_DOCUMENT_DID_CHANGE,
    types.TEXT_DOCUMENT_DID_CLOSE,
    types.NOTEBOOK_DOCUMENT_DID_OPEN,
    types.NOTEBOOK_DOCUMENT_DID_CHANGE,
    types.NOTEBOOK_DOCUMENT_DID_CLOSE,
    types.WORKSPACE_EXECUTE_COMMAND,
)


class Protocol(LanguageServerProtocol):
    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        for method in _OWN:
            del self.fm.builtin_features[method]

    @property
    def has_shut_down(self) -> bool:
        return self._shutdown

    def structure_message(self, data: dict[str, Any]) -> Any:
        if {"jsonrpc", "id"} <= data.keys() and not isinstance(data.get("method", ""), str):
            reason = "`method` must be a string"
            refusal = types.ResponseError(types.ErrorCodes.InvalidRequest, reason)
            self._send_response(data["id"], error=refusal)
            raise JsonRpcInvalidRequest(reason)
        try:
            return super().structure_message(data)
        except JsonRpcException:
            # pygls only logs this, and the client would wait for ever.
            if "id" in data and "method" in data:
                reason = f"the parameters of `{data['method']}` are malformed"
                malformed = types.ResponseError(types.ErrorCodes.InvalidParams, reason)
                self._send_response(data["id"], error=malformed)
            raise

    def handle_message(self, message: Any) -> None:
        refusal = self._refusal(getattr(message, "method", None))
        if refusal is None:
            super().handle_message(message)
        elif hasattr(message, "id"):
            self._send_response(message.id, error=refusal)

    def _refusal(self, method: str | None) -> types.ResponseError | None:
        codes = types.ErrorCodes
        if method is None or method == types.EXIT:
            return None
        if self._shutdown:
            return types.ResponseError(codes.InvalidRequest, "the server has shut down")
        if self._workspace is None and method != types.INITIALIZE:
            return types.ResponseError(codes.ServerNotInitialized, "`initialize` must come first")
        if self._workspace is not None and method == types.INITIALIZE:
            return types.ResponseError(codes.InvalidRequest, "`initialize` may be sent only once")
        return None
