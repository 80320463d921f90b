"""An agent's `mcp_config`, through OpenHands' Python client."""

from pathlib import Path

import test_openhands_client as base
from openhands.sdk.mcp import MCPToolAction, MCPToolObservation
from test_openhands_client import Reply, call, events, run, say

s = base.s
SERVER = Path(__file__).resolve().parents[2] / "crates/smolpaws/tests/it/mcp_server.sh"


def test_calls_and_results_can_be_read(s):
    server = {"command": "bash", "args": [str(SERVER)], "env": {"GIVEN": "fish"}}
    calls = [call("test__act", do="env"), call("test__act", do="fail", kind="any")]
    s.model.plan(Reply(*calls), say("done"))
    c = s.start(s.agent(mcp_config={"test": server}))
    run(c, "Go")
    actions = [e.action for e in events(c, "ActionEvent")]
    results = [e.observation for e in events(c, "ObservationEvent")]
    assert [type(it) for it in actions + results] == 2 * [MCPToolAction] + 2 * [MCPToolObservation]
    assert actions[1].data == {"do": "fail", "kind": "any"}
    assert [(r.tool_name, r.text, r.is_error) for r in results] == [
        ("test__act", "given=fish length=4 ours=", False),
        ("test__act", "It went wrong.", True),
    ]
