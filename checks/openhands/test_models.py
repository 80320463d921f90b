"""Switching, the oracle and budgets, as OpenHands' Python client reads them."""

import json
import os
import shutil
from pathlib import Path

import pytest
import test_openhands_client as base
from openhands.sdk.conversation.exceptions import ConversationRunError
from openhands.tools.ask_oracle import AskOracleTool
from test_openhands_client import LLM_KEY, Reply, call, events, run, say

s = base.s


@pytest.fixture
def home(s):
    """The server's home, with two profiles that API conversations may use."""
    home = Path(os.environ["AGENT_SERVER_HOME"])
    (home / "profiles").mkdir(exist_ok=True)
    for name in ["big", "oracle"]:
        profile = {"providerId": "openai-compatible", "model": name, "baseUrl": s.model.url}
        profile["headers"] = {"Authorization": f"Bearer {LLM_KEY}"}
        (home / "profiles" / f"{name}.json").write_text(json.dumps(profile))
    (home / "config.toml").write_text('[scopes.agent-server]\nprofiles = ["big", "oracle"]\n')
    yield home
    shutil.rmtree(home / "profiles")
    (home / "config.toml").unlink()


def test_switches_and_the_oracle_can_be_read(s, home):
    calls = [
        call("switch_llm", profile_name="nowhere", reason="A slip."),
        call("switch_llm", profile_name="big", reason="It is hard."),
        call("ask_oracle", question="Which way?"),
    ]
    s.model.plan(Reply(*calls), say("done"))
    c = s.start(s.agent([AskOracleTool], include_default_tools=["FinishTool", "SwitchLLMTool"]))
    run(c, "Go")
    refused, switched, advice = [e.observation for e in events(c, "ObservationEvent")]
    assert (refused.is_error, switched.active_model, advice.text) == (True, "big", "Side answer")
    assert [request["model"] for request in s.model.requests] == ["scripted", "big"]
    metrics = c.conversation_stats.usage_to_metrics
    assert metrics["oracle:oracle"].accumulated_token_usage.prompt_tokens == 100
    assert metrics["profile:big"].model_name == "big"
    c.state.refresh_from_server()
    assert c.state.agent.llm.model == "smolpaws/big"


def test_a_cap_ends_the_run_with_its_fix(s, home):
    (home / "config.toml").write_text("[budget]\ndaily_usd = 0\n")
    c = s.start()
    with pytest.raises(ConversationRunError, match="daily_usd"):
        run(c, "Go")
    assert s.model.requests == s.model.side_requests == []
