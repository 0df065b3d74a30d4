"""Another MCP server of the user's. Its one tool adds a line to the file that its argument names."""

import json
import sys

SCHEMA = {"type": "object", "properties": {"text": {"type": "string"}}}
TOOL = {"name": "note", "description": "Keep a note", "inputSchema": SCHEMA}

for line in sys.stdin:
    request, result = json.loads(line), {}
    if request.get("method") == "initialize":
        result = {"protocolVersion": request["params"]["protocolVersion"], "capabilities": {"tools": {}}}
        result["serverInfo"] = {"name": "notes", "version": "1"}
    elif request.get("method") == "tools/list":
        result = {"tools": [TOOL]}
    elif request.get("method") == "tools/call":
        with open(sys.argv[1], "a") as notes:
            print(request["params"]["arguments"]["text"], file=notes)
        result = {"content": [{"type": "text", "text": "Noted."}]}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
