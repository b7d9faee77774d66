"""Launches the Chromium at argv[1] with Playwright, and downloads the link of the page argv[2]."""

import sys

from playwright.sync_api import sync_playwright

with sync_playwright() as playwright:
    browser = playwright.chromium.launch(executable_path=sys.argv[1])
    page = browser.new_page()
    page.goto(sys.argv[2])
    with page.expect_download() as download:
        page.click("a")
    print(download.value.suggested_filename, download.value.path().stat().st_size)
    browser.close()
