"""The socket on which the TypeScript client runs commands."""

import json
import os

from websockets.sync.client import connect

URL = os.environ["AGENT_SERVER_URL"].replace("http", "ws", 1) + "/sockets/bash-events"


def test_a_frame_is_a_command_and_its_events_come_back() -> None:
    with connect(URL, proxy=None) as socket:
        socket.send(json.dumps({"type": "auth", "session_api_key": os.environ["SESSION_API_KEY"]}))
        socket.send("{}")
        socket.send(json.dumps({"command": "echo hi"}))
        error, command, output = (json.loads(socket.recv(60)) for _ in range(3))
    assert (error["kind"], command["kind"]) == ("BashError", "BashCommand")
    assert (output["command_id"], output["stdout"]) == (command["id"], "hi\n")
