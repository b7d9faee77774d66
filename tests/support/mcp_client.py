"""Opens a page with the Python MCP SDK, in each of its modes. It prints the SDK's warnings."""

import asyncio
import logging
import os
import re
import sys

from mcp import Client

logging.basicConfig(stream=sys.stdout, level=logging.WARNING)
URL = f"{os.environ['GLOVEBOX_URL']}/mcp?token={os.environ['GLOVEBOX_API_KEY']}"


async def open_page(mode):
    async with Client(URL, mode=mode) as client:
        await client.list_tools()
        opened = await client.call_tool("browser_navigate", {"url": sys.argv[1]})
        handle = re.search(r"session_id: (\w+)", opened.content[0].text)
        arguments = {"session_id": handle[1]} if handle else {}
        snapshot = await client.call_tool("browser_snapshot", arguments)
        print(client.protocol_version, "Hello from the fixture" in snapshot.content[0].text)
        await client.call_tool("browser_close", arguments)


for mode in ["auto", "legacy"]:
    asyncio.run(open_page(mode))
