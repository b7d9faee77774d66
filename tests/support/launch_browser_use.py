"""Launches the Chromium at argv[1] with browser-use, and prints the page argv[2] for a model."""

import asyncio
import os
import sys


async def main():
    # browser-use calls home, and downloads extensions, unless it is told not to.
    for name in ("ANONYMIZED_TELEMETRY", "BROWSER_USE_CLOUD_SYNC", "BROWSER_USE_VERSION_CHECK"):
        os.environ[name] = "false"
    from browser_use import Browser

    browser = Browser(executable_path=sys.argv[1], enable_default_extensions=False)
    await browser.start()
    try:
        await browser.navigate_to(sys.argv[2])
        print(await browser.get_state_as_text())
    finally:
        await browser.kill()


asyncio.run(main())
