"""How each product is set up in an empty home folder and started against the fakes.

Every product keeps its defaults, except what points it at loopback, allows the
users and the shell, and stops it from calling out.
"""

import json
import socket
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

TOKEN = "123456:bench-token-bench-token-bench-token"
API_KEY = "bench-session-key"
OWNER = 1000


@dataclass
class Setup:
    program: str
    home: Path
    url: str
    users: list[str]


@dataclass
class Launch:
    argv: list[str]
    env: dict[str, str] = field(default_factory=dict)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def smolpaws(setup: Setup) -> Launch:
    env = {"SMOLPAWS_HOME": str(setup.home), "TELEGRAM_BOT_TOKEN": TOKEN}
    (setup.home / "config.toml").write_text(f"""
[server]
port = {free_port()}

[telegram]
api_url = "{setup.url}"
owner = "{OWNER}"
allow = {json.dumps(setup.users)}
""")
    add = [
        "profile",
        "add",
        "bench",
        "--provider",
        "openai-compatible",
        "--model",
        "bench",
        "--base-url",
    ]
    subprocess.run(
        [setup.program, *add, f"{setup.url}/v1"],
        env=env | {"HOME": str(setup.home)},
        check=True,
        stdout=subprocess.DEVNULL,
    )
    return Launch([setup.program, "up"], env)


def openclaw(setup: Setup) -> Launch:
    model = {"id": "bench", "name": "bench", "contextWindow": 200_000, "maxTokens": 4096}
    provider = {"baseUrl": f"{setup.url}/v1", "apiKey": "none", "api": "openai-completions"}
    config = {
        "gateway": {
            "mode": "local",
            "bind": "loopback",
            "port": free_port(),
            "auth": {"mode": "token", "token": "bench-gateway-token"},
        },
        "update": {"checkOnStart": False},
        "session": {"dmScope": "per-channel-peer"},
        "agents": {"defaults": {"model": {"primary": "local/bench"}}},
        "models": {"providers": {"local": provider | {"models": [model]}}},
        "channels": {
            "telegram": {
                "enabled": True,
                "botToken": TOKEN,
                "apiRoot": setup.url,
                "dmPolicy": "allowlist",
                "allowFrom": setup.users,
            }
        },
    }
    (setup.home / "openclaw.json").write_text(json.dumps(config))
    switches = ("DISABLE_BONJOUR", "NO_RESPAWN", "NO_AUTO_UPDATE")
    env = {f"OPENCLAW_{name}": "1" for name in switches} | {"DO_NOT_TRACK": "1"}
    return Launch([setup.program, "gateway"], env | {"OPENCLAW_STATE_DIR": str(setup.home)})


def zeroclaw(setup: Setup) -> Launch:
    (setup.home / "config.toml").write_text(f"""
schema_version = 3

[gateway]
host = "127.0.0.1"
port = {free_port()}

[providers.models.custom.bench]
uri = "{setup.url}/v1"
api_key = "none"
model = "bench"
native_tools = true

[risk_profiles.bench]
level = "full"

[runtime_profiles.bench]
max_actions_per_hour = 100000

[agents.bench]
model_provider = "custom.bench"
risk_profile = "bench"
runtime_profile = "bench"
channels = ["telegram.bench"]

[channels.telegram.bench]
enabled = true
bot_token = "{TOKEN}"
api_base_url = "{setup.url}"

[peer_groups.bench]
channel = "telegram.bench"
external_peers = {json.dumps(setup.users)}
""")
    return Launch([setup.program, "--config-dir", str(setup.home), "daemon"])


def floor(setup: Setup) -> Launch:
    return Launch([sys.executable, str(Path(__file__).with_name("floor.py")), setup.url])


TARGETS: dict[str, Callable[[Setup], Launch]] = {
    target.__name__: target for target in (smolpaws, openclaw, zeroclaw, floor)
}


def smolpaws_server(program: str, home: Path, port: int) -> Launch:
    env = {"SMOLPAWS_HOME": str(home), "SESSION_API_KEY": API_KEY}
    return Launch([program, "serve", "--port", str(port)], env)


def openhands_server(python: str, home: Path, port: int) -> Launch:
    env = {
        "SESSION_API_KEY": API_KEY,
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        "DO_NOT_TRACK": "1",
        "OH_TELEMETRY_EXPORTER": "none",
        "OH_ENABLE_VSCODE": "false",
        "OH_ENABLE_BROWSER": "false",
        "OH_PRELOAD_TOOLS": "false",
        "TMUX_TMPDIR": str(home),
    }
    address = ["--host", "127.0.0.1", "--port", str(port)]
    return Launch([python, "-m", "openhands.agent_server", *address], env)


SERVERS = {"smolpaws": smolpaws_server, "openhands": openhands_server}
