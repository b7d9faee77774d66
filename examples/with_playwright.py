"""Playwright for Python drives a session. It needs no browser on this machine.

    pip install ./sdk/python playwright
    GLOVEBOX_API_KEY=... python examples/with_playwright.py https://example.com
"""

import sys

from glovebox_sdk import Glovebox
from playwright.sync_api import sync_playwright

with Glovebox().session() as session, sync_playwright() as playwright:
    browser = playwright.chromium.connect_over_cdp(session.cdp_url)
    page = browser.contexts[0].new_page()
    page.goto(sys.argv[1])
    print("Playwright sees:", page.get_by_role("heading").first.inner_text())
    print("Glovebox sees:", session.snapshot()["title"])
