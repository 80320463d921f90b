"""A loopback Telegram Bot API and a loopback OpenAI-compatible model.

A user message carries a token `msg-N`; the model answers `re-N`. A message that
also says `use-shell` first gets one shell call, and `re-N` only if its output comes back.
"""

import asyncio
import json
import re
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any, Self

from aiohttp import web

Json = dict[str, Any]
BOT = {"id": 42, "is_bot": True, "first_name": "Bench", "username": "bench_bot"}
SHELL_TOOLS = ("terminal", "exec", "shell")


def said_by(role: str, body: Json) -> str:
    return json.dumps([m.get("content") for m in body["messages"] if m["role"] == role])


class Trap:
    """Holds the next matching request open, so that the product is killed at that point."""

    def __init__(self) -> None:
        self.point: str | None = None
        self.sprung = asyncio.Event()
        self.released = asyncio.Event()

    def arm(self, point: str) -> None:
        self.point, self.sprung, self.released = point, asyncio.Event(), asyncio.Event()

    async def at(self, point: str) -> None:
        if self.point == point:
            self.point = None
            self.sprung.set()
            await self.released.wait()


class Telegram:
    def __init__(self, trap: Trap) -> None:
        self.trap = trap
        self.unconfirmed: list[Json] = []
        self.arrived = asyncio.Event()
        self.last_id = 0
        self.chat_of: dict[int, int] = {}
        self.bubbles: dict[int, tuple[int, str]] = {}
        self.answered_at: dict[int, float] = {}
        self.answered: dict[int, asyncio.Event] = defaultdict(asyncio.Event)

    def post(self, user: int, words: str = "") -> int:
        """A user writes to the bot. Returns the number in the message's token."""
        self.last_id += 1
        number = self.last_id
        person = {"id": user, "first_name": f"User{user}", "username": f"user{user}"}
        message = {
            "message_id": number,
            "date": int(time.time()),
            "from": person | {"is_bot": False},
            "chat": person | {"type": "private"},
            "text": f"Please answer {words} msg-{number}",
        }
        self.chat_of[number] = user
        self.unconfirmed.append({"update_id": number, "message": message})
        self.arrived.set()
        return number

    def visible_replies(self) -> Counter[int]:
        """How many bubbles in the right chat answer each message."""
        return Counter(n for chat, text in self.bubbles.values() for n in self.answers(chat, text))

    def answers(self, chat: int, text: str) -> set[int]:
        numbers = {int(n) for n in re.findall(r"re\\?-(\d+)", text)}
        return {n for n in numbers if self.chat_of.get(n) == chat}

    async def handle(self, request: web.Request) -> web.Response:
        args: Json = dict(request.query)
        if request.can_read_body:
            is_json = request.content_type == "application/json"
            args |= await request.json() if is_json else dict(await request.post())
        result: Any = True
        match request.match_info["method"]:
            case "getMe":
                result = BOT
            case "getWebhookInfo":
                result = {"url": "", "has_custom_certificate": False, "pending_update_count": 0}
            case "getUpdates":
                result = await self.updates(args)
            case "sendMessage" | "sendRichMessage" | "editMessageText":
                result = await self.show(args)
            case "deleteMessage":
                self.bubbles.pop(int(args["message_id"]), None)
        return web.json_response({"ok": True, "result": result})

    async def updates(self, args: Json) -> list[Json]:
        offset = int(args.get("offset") or 0)
        kept = [update for update in self.unconfirmed if update["update_id"] >= offset]
        confirmed_some = len(kept) < len(self.unconfirmed)
        self.unconfirmed = kept
        if confirmed_some:
            await self.trap.at("acknowledged")
        if not self.unconfirmed:
            self.arrived.clear()
            try:
                await asyncio.wait_for(self.arrived.wait(), float(args.get("timeout") or 0))
            except TimeoutError:
                pass
        return self.unconfirmed[: int(args.get("limit") or 100)]

    async def show(self, args: Json) -> Json:
        chat, text = int(args["chat_id"]), str(args.get("text") or args.get("rich_message"))
        self.last_id += 1
        bubble = int(args.get("message_id") or self.last_id)
        self.bubbles[bubble] = (chat, text)
        for number in self.answers(chat, text):
            self.answered_at.setdefault(number, time.perf_counter())
            self.answered[number].set()
            await self.trap.at("sending")
        sent = {"message_id": bubble, "date": int(time.time()), "from": BOT, "text": text}
        return sent | {"chat": {"id": chat, "type": "private"}}


class Model:
    def __init__(self, trap: Trap) -> None:
        self.trap = trap
        self.calls = 0
        self.delay_s = 0.0
        self.on_request: Callable[[Json], None] | None = None

    async def handle(self, request: web.Request) -> web.Response:
        body = await request.json()
        self.calls += 1
        if self.on_request:
            self.on_request(body)
        await self.trap.at("thinking")
        await asyncio.sleep(self.delay_s)
        message = self.reply(body)
        reason = "tool_calls" if "tool_calls" in message else "stop"
        head = {"id": f"call-{self.calls}", "created": int(time.time()), "model": body["model"]}
        usage = {"prompt_tokens": 100, "completion_tokens": 5, "total_tokens": 105}
        if not body.get("stream"):
            choice = {"index": 0, "message": message, "finish_reason": reason}
            whole = {"object": "chat.completion", "choices": [choice], "usage": usage}
            return web.json_response(head | whole)
        head["object"] = "chat.completion.chunk"
        chunks = [
            head | {"choices": [{"index": 0, "delta": message, "finish_reason": None}]},
            head | {"choices": [{"index": 0, "delta": {}, "finish_reason": reason}]},
            head | {"choices": [], "usage": usage},
        ]
        lines = [f"data: {json.dumps(chunk)}\n\n" for chunk in chunks] + ["data: [DONE]\n\n"]
        return web.Response(text="".join(lines), content_type="text/event-stream")

    def reply(self, body: Json) -> Json:
        """Answers the newest message, wherever in the prompt a product quotes older ones."""
        asked = re.findall(r"answer (use-shell)? ?msg-(\d+)", said_by("user", body))
        if not asked:
            return {"role": "assistant", "content": "Nothing to do."}
        wants_shell, number = max(asked, key=lambda found: int(found[1]))
        output = re.compile(rf"out-{number}\b")
        if not wants_shell or output.search(said_by("tool", body)):
            return {"role": "assistant", "content": f"Done: re-{number}"}
        if output.search(json.dumps(body["messages"])):
            return {"role": "assistant", "content": "The shell gave no output."}
        return self.shell_call(body, number)

    def shell_call(self, body: Json, number: str) -> Json:
        offered = {tool["function"]["name"] for tool in body.get("tools", [])}
        name = next((name for name in SHELL_TOOLS if name in offered), SHELL_TOOLS[0])
        function = {"name": name, "arguments": json.dumps({"command": f"echo out-{number}"})}
        call = {"index": 0, "id": f"tool{self.calls}", "type": "function", "function": function}
        return {"role": "assistant", "content": None, "tool_calls": [call]}


class World:
    """Both fakes behind one loopback port."""

    def __init__(self) -> None:
        self.trap = Trap()
        self.telegram, self.model = Telegram(self.trap), Model(self.trap)
        self.app = web.Application(client_max_size=64 << 20)
        self.url = ""

    async def __aenter__(self) -> Self:
        self.app.router.add_route("*", "/bot{token}/{method}", self.telegram.handle)
        self.app.router.add_post("/v1/chat/completions", self.model.handle)
        self.runner = web.AppRunner(
            self.app, access_log=None, shutdown_timeout=0.1, handler_cancellation=True
        )
        await self.runner.setup()
        await web.TCPSite(self.runner, "127.0.0.1", 0, backlog=1024).start()
        self.url = f"http://127.0.0.1:{self.runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.runner.cleanup()
