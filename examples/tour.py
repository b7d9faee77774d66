"""Reads a page, works on its text in a sandbox, and registers a tool.

    pip install ./sdk/python
    GLOVEBOX_API_KEY=... python examples/tour.py https://example.com
"""

import sys

from glovebox_sdk import Glovebox

box = Glovebox()

with box.session(timeout_s=120) as session:
    session.act({"type": "navigate", "url": sys.argv[1]})
    page = session.snapshot(format="markdown")
    session.files.write("page.md", page["text"])
    run = session.run("grep -m 1 '^#' page.md", language="bash")
    print(run["stdout"], end="")


@box.tools.register(tier="high")
def shout(text: str, times: int = 1) -> str:
    """Says it louder."""
    return text.upper() + "!" * times


print(shout(page["title"], times=3))
