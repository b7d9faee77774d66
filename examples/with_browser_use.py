"""A browser-use agent works in a session, with any model that has OpenAI's API.

    pip install ./sdk/python browser-use
    export GLOVEBOX_API_KEY=... OPENAI_API_KEY=...  # and OPENAI_BASE_URL for another provider
    python examples/with_browser_use.py MODEL https://example.com "What is this page for?"
"""

import asyncio
import os
import sys

from glovebox_sdk import Glovebox


async def main(model: str, url: str, task: str) -> None:
    # browser-use runs on this machine, outside the proxy, and calls home unless these come first.
    for name in ("ANONYMIZED_TELEMETRY", "BROWSER_USE_CLOUD_SYNC", "BROWSER_USE_VERSION_CHECK"):
        os.environ[name] = "false"
    from browser_use import Agent, Browser, ChatOpenAI

    with Glovebox().session() as session:
        # In a blank tab, browser-use would load its logo from its own site.
        session.act({"type": "navigate", "url": url})
        browser = Browser(cdp_url=session.cdp_url, keep_alive=True)
        agent = Agent(task, ChatOpenAI(model=model), browser=browser, use_judge=False)
        try:
            history = await agent.run(max_steps=10)
        finally:
            await browser.stop()
        print("browser-use says:", history.final_result())
        print("Glovebox sees:", session.snapshot()["url"])


asyncio.run(main(*sys.argv[1:]))
