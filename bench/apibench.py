#!/usr/bin/env python3
"""Measures OpenHands-compatible agent-servers from outside, on the same work. See README.md."""

import argparse
import asyncio
import itertools
import statistics
import time
from pathlib import Path

from aiohttp import ClientConnectionError, ClientSession, ClientWebSocketResponse
from fakes import World
from harness import Figures, Product, report
from targets import API_KEY, SERVERS, free_port

NUMBERS = itertools.count(1)


def ms_since(began: float) -> float:
    return (time.perf_counter() - began) * 1000


class Conversation:
    def __init__(self, http: ClientSession, path: str, socket: ClientWebSocketResponse) -> None:
        self.http, self.path, self.socket = http, path, socket

    @classmethod
    async def create(cls, http: ClientSession, model_url: str, folder: Path) -> "Conversation":
        llm = {"model": "openai/bench", "base_url": f"{model_url}/v1", "api_key": "none"}
        tools = [{"name": "terminal"}]
        request = {
            "agent": {"kind": "Agent", "llm": llm | {"usage_id": "agent"}, "tools": tools},
            "workspace": {"kind": "LocalWorkspace", "working_dir": str(folder)},
            "tool_module_qualnames": {"terminal": "openhands.tools.terminal.definition"},
            "autotitle": False,
        }
        async with http.post("/api/conversations", json=request) as reply:
            name = (await reply.json())["id"]
        socket = await http.ws_connect(f"/sockets/events/{name}", max_msg_size=0)
        await socket.receive_json()
        return cls(http, f"/api/conversations/{name}", socket)

    async def turn(self, words: str = "") -> float:
        """Milliseconds from posting a message until the socket shows the reply and a finish."""
        began, number, replied = time.perf_counter(), next(NUMBERS), False
        content = [{"type": "text", "text": f"Please answer {words} msg-{number}"}]
        message = {"role": "user", "content": content, "run": True}
        async with self.http.post(f"{self.path}/events", json=message) as reply:
            await reply.read()
        while True:
            event = await self.socket.receive_json(timeout=60)
            replied |= f"Done: re-{number}'" in str(event.get("llm_message"))
            is_snapshot = event.get("key") == "full_state"
            if replied and is_snapshot and event["value"]["execution_status"] == "finished":
                return ms_since(began)

    async def turns(self, count: int, words: str = "") -> list[float]:
        return [await self.turn(words) for _ in range(count)]

    async def newest_page(self) -> float:
        began, query = time.perf_counter(), {"limit": "50", "sort_order": "TIMESTAMP_DESC"}
        async with self.http.get(f"{self.path}/events/search", params=query) as reply:
            assert len((await reply.json())["items"]) == 50
        return ms_since(began)


async def until_healthy(http: ClientSession) -> None:
    async with asyncio.timeout(120):
        while True:
            try:
                async with http.get("/health"):
                    return
            except ClientConnectionError:
                await asyncio.sleep(0.005)


async def measure(name: str, program: str, home: Path, options: argparse.Namespace) -> Figures:
    port, folder = free_port(), home / "work"
    folder.mkdir()
    (home / "state").mkdir()
    product = Product(SERVERS[name](program, home / "state", port), home)
    address, key = f"http://127.0.0.1:{port}", {"X-Session-API-Key": API_KEY}
    figures: Figures = {}
    async with World() as world, ClientSession(address, headers=key, raise_for_status=True) as http:
        began = time.perf_counter()
        product.start()
        try:
            await until_healthy(http)
            first = await Conversation.create(http, world.url, folder)
            await first.turn()
            figures["start_to_reply_ms"] = ms_since(began)
            figures["rest_mib"] = product.memory_mib()
            figures["turn_p50_ms"] = statistics.median(await first.turns(20))
            figures["shell_turn_p50_ms"] = statistics.median(await first.turns(10, "use-shell"))
            await first.turns(options.history)
            figures["late_turn_p50_ms"] = statistics.median(await first.turns(20))
            pages = [await first.newest_page() for _ in range(20)]
            figures["newest_page_p50_ms"] = statistics.median(pages)

            began = time.perf_counter()
            others = [await Conversation.create(http, world.url, folder) for _ in range(8)]
            figures["create_ms"] = ms_since(began) / len(others)
            began = time.perf_counter()
            await asyncio.gather(*(other.turns(10) for other in others))
            figures["parallel_turns_per_s"] = 10 * len(others) / (ms_since(began) / 1000)
            figures["end_mib"] = product.memory_mib()
        finally:
            product.kill()
    return figures


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--history", type=int, default=200, help="turns before the late ones")
    report(measure, parser)
