"""Compares the installed OpenHands' OpenAPI with that of the server at AGENT_SERVER_URL."""

import json
import os
import re
import sys
import tempfile
import urllib.request
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path
from typing import Any

Json = dict[str, Any]

CRATES = Path(__file__).resolve().parents[2] / "crates"
PINNED_VERSION = CRATES / "protocol/UPSTREAM_VERSION"
PINNED_OPERATIONS = CRATES / "server/src/api/upstream-operations.txt"
METHODS = {"get", "put", "post", "patch", "delete", "head", "options"}
# Upstream's name for a schema, and ours.
SCHEMAS = {
    "StartConversationRequest": "StartConversationRequest",
    "SendMessageRequest": "SendMessageRequest",
    "Agent-Input": "AgentSpec",
    "AgentContext-Input": "AgentContext",
    "LLM-Input": "LlmSpec",
    "Message": "Message",
}


def upstream_openapi() -> Json:
    os.environ.update(LITELLM_LOCAL_MODEL_COST_MAP="True", OPENHANDS_SUPPRESS_BANNER="1")
    os.environ.update(DO_NOT_TRACK="1", OH_TELEMETRY_EXPORTER="none", LOG_LEVEL="ERROR")
    # Importing the server makes folders in the current one.
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        from openhands.agent_server.api import api

        return api.openapi()


def our_openapi() -> Json:
    with urllib.request.urlopen(f"{os.environ['AGENT_SERVER_URL']}/openapi.json") as answer:
        return json.load(answer)


def operations(openapi: Json) -> set[str]:
    paths = openapi["paths"].items()
    return {f"{verb.upper()} {path}" for path, item in paths for verb in item if verb in METHODS}


def shapes(schema: Json, openapi: Json) -> list[Json]:
    """The properties of each object that a schema allows."""
    if "$ref" in schema:
        return shapes(openapi["components"]["schemas"][schema["$ref"].split("/")[-1]], openapi)
    if choices := schema.get("oneOf") or schema.get("anyOf"):
        return [shape for choice in choices for shape in shapes(choice, openapi)]
    found = [schema.get("properties", {})]
    for part in schema.get("allOf", []):
        found = [shape | more for shape in found for more in shapes(part, openapi)]
    return found


def fields(name: str, openapi: Json) -> set[str]:
    schema = openapi["components"]["schemas"].get(name, {})
    return {field for shape in shapes(schema, openapi) for field in shape}


def event_fields(openapi: Json) -> dict[str, set[str]]:
    events = shapes({"$ref": "Event"}, openapi)
    return {(e["kind"].get("const") or e["kind"]["enum"][0]): set(e) for e in events}


def missing(these: set[str], those: set[str]) -> set[str]:
    """Operations among `these` alone, whatever their path parameters are called."""
    known = {re.sub(r"\{.*?\}", "{}", operation) for operation in those}
    return {operation for operation in these if re.sub(r"\{.*?\}", "{}", operation) not in known}


def show(title: str, items: Iterable[str]) -> None:
    lines = sorted(items)
    print(f"\n{title}: {len(lines)}", *lines, sep="\n  ")


def main() -> None:
    theirs, ours, release = upstream_openapi(), our_openapi(), version("openhands-agent-server")
    offered, pinned = operations(theirs), set(PINNED_OPERATIONS.read_text().splitlines())
    print(f"OpenHands {release}; smolpaws follows {PINNED_VERSION.read_text().strip()}.")
    show("Operations that are new since then", missing(offered, pinned))
    show("Operations that are gone since then", missing(pinned, offered))
    show("Operations that we do not serve", missing(offered, operations(ours)))
    show("Operations that only we serve", missing(operations(ours), offered))

    their_events, our_events = event_fields(theirs), event_fields(ours)
    our_events.pop("Other")
    show("Event kinds that we never write", their_events.keys() - our_events.keys())
    show("Event kinds that its client would reject", our_events.keys() - their_events.keys())
    pairs = {k: (their_events[k], our_events[k]) for k in their_events.keys() & our_events.keys()}
    pairs |= {name: (fields(name, theirs), fields(own, ours)) for name, own in SCHEMAS.items()}
    show("Fields that we lack", (f"{k}.{f}" for k, (its, own) in pairs.items() for f in its - own))
    show("Fields that it lacks", (f"{k}.{f}" for k, (its, own) in pairs.items() for f in own - its))

    if "--adopt" in sys.argv:
        PINNED_VERSION.write_text(f"{release}\n")
        by_path = sorted(offered, key=lambda operation: operation.split()[::-1])
        PINNED_OPERATIONS.write_text("".join(f"{operation}\n" for operation in by_path))


if __name__ == "__main__":
    main()
