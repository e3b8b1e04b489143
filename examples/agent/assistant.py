"""A tool-calling agent for any OpenAI-compatible endpoint. Its tools are its Lunette capabilities.

usage: assistant.py TASK, with OPENAI_BASE_URL, OPENAI_API_KEY, MODEL, LUNETTE_ADDRESS and LUNETTE_TOKEN.
"""
import json
import os
import sys
import urllib.request
from pathlib import Path
from typing import Any

sys.path.append(str(Path(__file__).parent.parent / "demo"))
from agent import Agent  # noqa: E402

MOST_TURNS = 30
SHOWN = ("id", "status", "code", "message", "stdout", "stderr", "result", "change")


def complete(messages: list[Any], tools: list[Any]) -> Any:
    request = urllib.request.Request(
        os.environ["OPENAI_BASE_URL"].rstrip("/") + "/chat/completions",
        json.dumps({"model": os.environ["MODEL"], "messages": messages, "tools": tools}).encode(),
        {"Content-Type": "application/json", "Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]})
    with urllib.request.urlopen(request, timeout=300) as reply:
        return json.load(reply)["choices"][0]["message"]


def use_tool(lunette: Agent, function: Any) -> Any:
    try:
        action = lunette.request("call", capability=function["name"], args=json.loads(function["arguments"]))
    except (ValueError, RuntimeError) as mistake:
        return {"status": "invalid", "message": str(mistake)}
    return {key: action[key] for key in SHOWN if action.get(key)}


def work(task: str) -> str:
    lunette = Agent(Path(os.environ["LUNETTE_ADDRESS"].removeprefix("unix:")), os.environ["LUNETTE_TOKEN"])
    tools = [{"type": "function", "function": {"name": each["name"], "description": each["description"],
                                               "parameters": each["input_schema"]}}
             for each in lunette.request("capabilities")]
    messages: list[Any] = [{"role": "user", "content": task}]
    for _ in range(MOST_TURNS):
        messages.append(complete(messages, tools))
        if not messages[-1].get("tool_calls"):
            return str(messages[-1]["content"])
        for call in messages[-1]["tool_calls"]:
            result = use_tool(lunette, call["function"])
            print(f"{call['function']['name']}: {result['status']} {result.get('code', '')}", flush=True)
            messages.append({"role": "tool", "tool_call_id": call["id"],
                             "content": json.dumps(result, default=repr)})
    sys.exit(f"The model has not finished after {MOST_TURNS} turns.")


print(work(sys.argv[1]))
