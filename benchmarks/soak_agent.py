"""The soak's other agent. It runs in the box, and has the tools that the soak's model calls."""

import json
import os
import subprocess
import sys
import urllib.request
from pathlib import Path

SESSION = Path("/tmp/session")
sys.excepthook = lambda kind, error, trace: print(error)  # The soak takes any traceback for one of loopbox's.


def carried_out(tool: str, args: dict[str, str]) -> str:
    if tool == "run_command":
        return subprocess.getoutput(args["cmd"])
    if tool == "read_file":
        return "It may be broken."
    (path := Path(args["path"])).parent.mkdir(exist_ok=True)
    return f"{path.write_text(args['content'])} bytes to {path}"


messages = json.loads(SESSION.read_text()) if os.environ["LOOPBOX_RESUMING"] else [{"role": "user"}]
messages[-1]["content"] = sys.stdin.read()
while True:
    body = json.dumps({"model": "any", "messages": messages}).encode()
    with urllib.request.urlopen(f"{os.environ['OPENAI_BASE_URL']}/chat/completions", body) as answer:
        message = json.load(answer)["choices"][0]["message"]
    (call,) = message["tool_calls"]
    messages += [message, result := {"role": "tool", "tool_call_id": call["id"]}]
    if call["function"]["name"] == "done":
        SESSION.write_text(json.dumps(messages))
        break
    result["content"] = carried_out(call["function"]["name"], json.loads(call["function"]["arguments"]))
