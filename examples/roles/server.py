"""Two tiny MCP servers on stdio: `server.py notes` and `server.py style`."""

import inspect
import json
import os
import sys
from pathlib import Path

NOTES = {
    "Exports": "Version 2 exports to CSV as well as to JSON.",
    "Offline": "Version 2 works offline, and syncs when the network is back.",
    "Lunch": "Thursday is pizza.",
}


def search_notes(word):
    """The notes that hold a word."""
    return "\n".join(f"{title}: {text}" for title, text in NOTES.items() if word.lower() in text.lower())


def delete_note(title):
    """Delete a note."""
    return "Deleted." if NOTES.pop(title, None) else "No such note."


def check_style(path):
    """The filler words in a file."""
    words = Path(path).read_text(encoding="utf-8").lower().split()
    return "Filler: " + (", ".join(word for word in os.environ["FILLER"].split(",") if word in words) or "none")


def describe(tool):
    properties = {name: {"type": "string"} for name in inspect.signature(tool).parameters}
    schema = {"type": "object", "properties": properties, "required": list(properties)}
    return {"name": tool.__name__, "description": tool.__doc__, "inputSchema": schema}


def answer(name, method, params):
    tools = {"notes": [search_notes, delete_note], "style": [check_style]}[name]
    if method == "initialize":
        about = {"serverInfo": {"name": name, "version": "1"}, "capabilities": {"tools": {}}}
        return {"result": {"protocolVersion": params["protocolVersion"], **about}}
    if method == "tools/list":
        return {"result": {"tools": [describe(tool) for tool in tools]}}
    if method == "tools/call":
        try:
            text = {tool.__name__: tool for tool in tools}[params["name"]](**params["arguments"])
        except (KeyError, OSError, TypeError) as error:
            return {"result": {"isError": True, "content": [{"type": "text", "text": repr(error)}]}}
        return {"result": {"content": [{"type": "text", "text": text}]}}
    return {"error": {"code": -32601, "message": f"No method {method}."}}


if __name__ == "__main__":
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            reply = answer(sys.argv[1], request["method"], request.get("params", {}))
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
