#!/usr/bin/env python3
"""Measures smolpaws' history search and scheduler on a large home. See docs/performance.md."""

import argparse
import asyncio
import itertools
import json
import random
import sqlite3
import statistics
import time
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

from fakes import Json, World
from harness import Figures, Product, report
from targets import OWNER, Setup, smolpaws

# Word N is about 1/N as common as the first, as in real text.
WORDS = [f"w{rank}" for rank in range(1, 50_001)]
WEIGHTS = list(itertools.accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))
QUERIES = {
    "common": "w1",
    "two_common": "w2 w3",
    "common_and_rare": "w1 w40000",
    "middling": "w300 w500",
    "absent": "nowhere",
}


class Driver:
    """Has the model make one call, and times the product's side of it."""

    def __init__(self, world: World) -> None:
        self.world, self.planned = world, list[Json]()
        self.asked_at: asyncio.Queue[float] = asyncio.Queue()
        self.result = ""
        world.model.on_request = lambda _: self.asked_at.put_nowait(time.time())
        setattr(world.model, "reply", self.reply)  # noqa: B010

    def reply(self, body: Json) -> Json:
        if self.planned:
            call = {"index": 0, "id": "call", "type": "function", "function": self.planned.pop()}
            return {"role": "assistant", "content": None, "tool_calls": [call]}
        self.result = str(body["messages"][-1]["content"])
        return {"role": "assistant", "content": "Done."}

    async def call(self, name: str, **arguments: str) -> float:
        """Milliseconds between the two requests to the model."""
        self.planned.append({"name": name, "arguments": json.dumps(arguments)})
        self.world.telegram.post(OWNER)
        before, after = await self.asked_at.get(), await self.asked_at.get()
        await asyncio.sleep(0.1)
        return (after - before) * 1000

    async def schedule(self, at: float) -> None:
        when = datetime.fromtimestamp(at, UTC).isoformat()
        await self.call("schedule_task", prompt="Go.", schedule_type="once", schedule_value=when)


def messages(count: int) -> Iterator[tuple[str, str]]:
    choose = random.Random(1).choices
    for number in range(count):
        text = " ".join(choose(WORDS, cum_weights=WEIGHTS, k=15))
        message = {"role": "user", "content": [{"type": "text", "text": text}]}
        head = {"id": f"old-{number}", "timestamp": "2026-01-01T00:00:00.000000", "source": "user"}
        yield head["id"], json.dumps(head | {"kind": "MessageEvent", "llm_message": message})


def fill(home: Path, events: int, tasks: int) -> None:
    """Gives the owner's chat a long past, all of it condensed away, and copies its one task."""
    with closing(sqlite3.connect(home / "state/events.sqlite")) as log, log:
        (conversation,) = log.execute("SELECT id FROM conversations").fetchone()
        log.executemany(
            "INSERT INTO events (conversation, id, kind, source, timestamp, changes_view, json)"
            """ VALUES (?, ?, 'MessageEvent', '"user"', '2026-01-01', FALSE, ?)""",
            ((conversation, *message) for message in messages(events)),
        )
    with closing(sqlite3.connect(home / "state/host.sqlite")) as host, host:
        (original,) = host.execute("SELECT id FROM tasks WHERE id LIKE 'task-%'").fetchone()
        host.executemany(
            "INSERT INTO tasks SELECT :copy, scope, due, planned_at, listed, busy,"
            " json_set(task, '$.id', :copy) FROM tasks WHERE id = :original",
            ({"copy": f"copy-{number}", "original": original} for number in range(tasks - 1)),
        )


async def measure(_: str, program: str, home: Path, options: argparse.Namespace) -> Figures:
    async with World() as world:
        product = Product(smolpaws(Setup(program, home, world.url, [])), home)
        driver = Driver(world)
        product.start()
        try:
            await driver.schedule(time.time() + 86_400)
            product.kill()
            fill(home, options.events, options.tasks)
            product.start()
            figures: Figures = {"index_s": await driver.call("search_history", query="w1") / 1000}
            for name, query in QUERIES.items():
                times = [await driver.call("search_history", query=query) for _ in range(9)]
                if ("Nothing matches" in driver.result) != (name == "absent"):
                    raise SystemExit(f"wrong answer for {query}: {driver.result}")
                figures[f"search_{name}_ms"] = statistics.median(times)
            delays = []
            for _attempt in range(9):
                due = time.time() + 1
                await driver.schedule(due)
                delays.append((await driver.asked_at.get() - due) * 1000)
            figures |= {"fire_p50_ms": statistics.median(delays), "fire_max_ms": max(delays)}
        finally:
            product.kill()
    return figures


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=1_000_000)
    parser.add_argument("--tasks", type=int, default=10_000)
    report(measure, parser)
