"""Lets an Anthropic model use a session's screen, keyboard and mouse until its task is done.

    pip install ./sdk/python anthropic
    export GLOVEBOX_API_KEY=... ANTHROPIC_API_KEY=...
    python examples/computer_use.py MODEL https://example.com "Find the contact address"
"""

import sys
from typing import Any

import anthropic

from glovebox_sdk import Glovebox, GloveboxError, Session

MAX_TURNS = 50


def carry_out(session: Session, tool_use: Any) -> dict[str, Any]:
    """Returns the tool result for one of the model's actions."""
    result = {"type": "tool_result", "tool_use_id": tool_use.id, "toolset_name": "computer"}
    try:
        screen = session.computer.anthropic(tool_use)
    except GloveboxError as error:
        return {**result, "is_error": True, "content": str(error)}
    remarks = [step["detail"] for step in screen.get("results") or [] if step.get("detail")]
    if dialog := screen.get("dialog"):
        remarks.append(f"A dialog says {dialog['message']!r}. Press Enter or Escape.")
    remarks.append(f"The cursor is at {screen['cursor']}.")
    content: list[dict[str, Any]] = [{"type": "text", "text": text} for text in remarks]
    if screen["screenshot"]:
        source = {"type": "base64", "media_type": "image/png", "data": screen["screenshot"]}
        content.append({"type": "image", "source": source})
    return {**result, "content": content}


model = sys.argv[1]
url = sys.argv[2]
task = sys.argv[3]
client: Any = anthropic.Anthropic()
messages: list[dict[str, Any]] = [{"role": "user", "content": task}]

with Glovebox().session(timeout_s=1800) as session:
    session.act({"type": "navigate", "url": url})
    for _ in range(MAX_TURNS):
        answer = client.messages.create(
            model=model,
            max_tokens=4096,
            tools=[{"type": "computer_toolset_20260801"}],
            messages=messages,
        )
        tool_uses = [block for block in answer.content if block.type == "tool_use"]
        if not tool_uses:
            print(*(block.text for block in answer.content if block.type == "text"))
            break
        results = [carry_out(session, tool_use) for tool_use in tool_uses]
        messages.append({"role": "assistant", "content": answer.content})
        messages.append({"role": "user", "content": results})
    else:
        sys.exit(f"the task was not done in {MAX_TURNS} turns")
