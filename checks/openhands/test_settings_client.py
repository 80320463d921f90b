"""OpenHands' Python client against the configuration routes."""

import pytest
import test_openhands_client as base
from openhands.sdk import Conversation
from openhands.sdk.profiles import validate_agent_profile
from openhands.sdk.settings import ConversationSettings, SettingsSchema
from openhands.sdk.tool.client_tool import ClientToolSpec
from openhands.tools.preset.default import get_default_agent
from test_openhands_client import Reply, call, events, run, say, shell

s = base.s


@pytest.fixture
def profile(s):
    llm = s.llm().model_dump(mode="json", context={"expose_secrets": True})
    s.http.post("/api/profiles/tabby", json={"llm": llm}).raise_for_status()
    s.http.post("/api/profiles/tabby/activate").raise_for_status()
    yield "tabby"
    s.http.delete("/api/profiles/tabby").raise_for_status()


def test_the_default_agent_runs_on_what_the_workspace_helpers_fetch(s, profile):
    secret = {"name": "FISH", "value": "herring-7"}
    s.http.put("/api/settings/secrets", json=secret).raise_for_status()
    (s.dir / "AGENTS.md").write_text("Purr first.")
    skills, context = s.workspace.load_skills_from_agent_server()
    assert [skill.name for skill in skills] == ["agents"]
    assert s.workspace.get_mcp_config() == {}
    llm = s.workspace.get_llm()
    assert llm.api_key.get_secret_value() == base.LLM_KEY

    s.model.plan(shell("echo $FISH ${#FISH}"), say("done"))
    agent = get_default_agent(llm).model_copy(update={"agent_context": context})
    c = s.start(agent)
    c.update_secrets(s.workspace.get_secrets())
    run(c, "Go")
    assert "<secret-hidden> 9" in events(c, "ObservationEvent")[0].observation.text
    assert "Purr first." in str(s.model.requests[0])
    asked, kept = [t.name for t in agent.tools], [t["name"] for t in s.get(c)["agent"]["tools"]]
    assert set(asked) - set(kept) == {"browser_tool_set"}


def test_settings_profiles_and_schemas_fit_upstreams_models(s, profile):
    settings = s.http.get("/api/settings").json()
    ConversationSettings.from_persisted(settings["conversation_settings"])
    for form in ["agent", "conversation"]:
        SettingsSchema.model_validate(s.http.get(f"/api/settings/{form}-schema").json())
    agent = validate_agent_profile(s.http.get("/api/agent-profiles/default").json()["profile"])
    assert agent.llm_profile_ref == profile

    request = {"agent_profile_id": str(agent.id), "workspace": {"working_dir": str(s.dir)}}
    created = s.http.post("/api/conversations", json=request).raise_for_status().json()
    s.model.plan(say("done"))
    c = s.start(conversation_id=created["id"])
    run(c, "Go")
    assert [tool.name for tool in c.state.agent.tools][:1] == ["terminal"]


def test_a_client_tool_is_offered_and_its_events_can_be_read(s):
    schema = {"type": "object", "properties": {"tab": {"type": "string"}}, "required": ["tab"]}
    show = ClientToolSpec(name="show_tab", description="Shows a tab.", parameters=schema)
    wrong = [call("show_tab"), call("show_tab", tab=1), call("show_tab", tab="a", more="b")]
    s.model.plan(Reply(call("show_tab", tab="files"), *wrong), say("done"))
    c = s.start(client_tools=[show])
    run(c, "Go")
    attached = s.own(
        Conversation(
            c.agent,
            workspace=s.workspace,
            conversation_id=c.id,
            delete_on_close=False,
            visualizer=None,
        )
    )
    assert events(attached, "ActionEvent")[0].action.tab == "files"
    assert events(attached, "ObservationEvent")[0].observation.kind == "ClientToolObservation"
    assert len(events(attached, "AgentErrorEvent")) == 3


def test_no_plugin_can_be_loaded_without_a_marketplace(s):
    with pytest.raises(Exception, match="400"):
        s.start().load_plugin("linter")
