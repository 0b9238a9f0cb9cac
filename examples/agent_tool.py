"""The orchestrator as a tool of a Claude Agent SDK agent. Needs `pip install claude-agent-sdk`.

usage: python agent_tool.py "Have Codex do the tasks of phase 2"
"""

import json
import sys
from typing import Any

import anyio
from claude_agent_sdk import ClaudeAgentOptions, ClaudeSDKClient, ResultMessage, create_sdk_mcp_server, tool

from codex_worker import CodexWorkerError, Orchestrator

IDS = {"type": "object", "properties": {"ids": {"type": "array", "items": {"type": "string"}}}, "required": ["ids"]}


@tool("run_tasks", "Have Codex implement these tasks of Plans.md, and land what passes the checks and a review.", IDS)
async def run_tasks(arguments: dict[str, Any]) -> dict[str, Any]:
    try:
        result = await Orchestrator(".", tasks=arguments["ids"], review="claude").run()
    except CodexWorkerError as error:
        return {"content": [{"type": "text", "text": str(error)}], "is_error": True}
    # A task's `answer` and `detail` are a worker's words, so they are kept from the agent.
    tasks = [{"id": task.id, "state": task.state, "reason": task.reason} for task in result.tasks]
    return {"content": [{"type": "text", "text": json.dumps({"tasks": tasks, "stopped": result.stopped})}]}


async def main(request: str) -> None:
    options = ClaudeAgentOptions(
        tools=["Read", "Grep", "Glob"],
        mcp_servers={"codex": create_sdk_mcp_server("codex", tools=[run_tasks])},
        allowed_tools=["mcp__codex__run_tasks"],
        permission_mode="dontAsk",
    )
    async with ClaudeSDKClient(options) as agent:
        await agent.query(request)
        async for message in agent.receive_response():
            if isinstance(message, ResultMessage):
                print(message.result)


if __name__ == "__main__":
    anyio.run(main, " ".join(sys.argv[1:]))
