"""Uses of OpenHands' Python client beyond those of test_openhands_client.py."""

import json

import pytest
import test_openhands_client as base
from openhands.sdk import AgentContext, ImageContent, Message, TextContent
from openhands.sdk.context import KeywordTrigger, Skill
from openhands.sdk.conversation.exceptions import ConversationRunError
from openhands.sdk.secret import LookupSecret
from openhands.sdk.security import SecurityRisk
from openhands.sdk.security.confirmation_policy import ConfirmRisky
from openhands.sdk.security.llm_analyzer import LLMSecurityAnalyzer
from openhands.tools.file_editor import FileEditorTool
from openhands.tools.glob import GlobTool
from openhands.tools.grep import GrepTool
from openhands.tools.task_tracker import TaskTrackerTool
from openhands.tools.terminal import TerminalTool
from test_openhands_client import Reply, call, events, messages, run, say, shell, turns
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

s = base.s


def test_every_tool_and_its_errors_can_be_read(s):
    (s.dir / "a.py").write_text("purr\n")
    path = str(s.dir / "a.py")
    calls = [
        call("glob", pattern="*.py"),
        call("grep", pattern="pur+", include="*.py"),
        call("task_tracker", command="plan", task_list=[{"title": "Nap", "status": "todo"}]),
        call("task_tracker", command="view"),
        call("file_editor", command="insert", path=path, insert_line=1, new_str="mew"),
        call("file_editor", command="undo_edit", path=path),
        call("file_editor", command="view", path=str(s.dir)),
        call("terminal", command="read word; echo got-$word", timeout=0.2),
        call("terminal", command="fish", is_input=True),
        call("terminal", command="", reset=True),
        call("grep", pattern="("),
        call("glob", pattern="*", path="/no/such/folder"),
        call("file_editor", command="view", path="/no/such/file"),
        call("terminal", wrong="argument"),
        call("laser"),
    ]
    s.model.plan(Reply(*calls), say("done"))
    c = s.start(s.agent([TerminalTool, FileEditorTool, GlobTool, GrepTool, TaskTrackerTool]))
    run(c, "Go")
    results = [e.observation for e in events(c, "ObservationEvent")]
    assert [r.is_error for r in results] == [False] * 10 + [True] * 3
    assert results[0].files == results[1].matches == [path]
    assert [task.title for task in results[3].task_list] == ["Nap"]
    assert results[7].exit_code == -1 and "got-fish" in results[8].text
    assert len(events(c, "AgentErrorEvent")) == 2


def test_streamed_deltas_come_before_the_reply_and_are_not_stored(s):
    text, seen = "A reply that comes in several pieces.", []
    s.model.plan(say(text))
    c = s.start(s.agent(llm=s.llm(stream=True)), callbacks=[seen.append])
    run(c, "Go")
    kinds = base.story(seen)
    assert kinds[-1] == "MessageEvent" and kinds.count("StreamingDeltaEvent") > 1
    assert "".join(e.content for e in seen if e.kind == "StreamingDeltaEvent") == text
    assert s.get(c, "/events/count", kind="StreamingDeltaEvent") == 0


def test_only_risky_actions_wait_for_confirmation(s):
    rated = [("touch mild", "LOW"), ("touch grave", "HIGH")]
    s.model.plan(*(Reply(call("terminal", command=c, security_risk=r)) for c, r in rated))
    c = s.start()
    c.set_security_analyzer(LLMSecurityAnalyzer())
    c.set_confirmation_policy(ConfirmRisky())
    run(c, "Go")
    assert c.state.execution_status.value == "waiting_for_confirmation"
    assert c.state.confirmation_policy.kind == "ConfirmRisky"
    risks = [e.security_risk for e in events(c, "ActionEvent")]
    assert risks == [SecurityRisk.LOW, SecurityRisk.HIGH]
    assert (s.dir / "mild").exists() and not (s.dir / "grave").exists()


def test_a_stuck_agent_raises_at_the_threshold_that_was_asked_for(s):
    s.model.plan(shell("true"), shell("true"))
    c = s.start(stuck_detection_thresholds={"action_observation": 2})
    with pytest.raises(ConversationRunError, match="stuck"):
        run(c, "Go")
    assert s.get(c)["execution_status"] == "stuck" and len(s.model.requests) == 2


def test_a_providers_error_raises_with_its_words_and_without_the_key(s):
    s.model.plan(say(f"no credit for {base.LLM_KEY}", status=400))
    with pytest.raises(ConversationRunError, match="LLMBadRequestError.*no credit") as raised:
        run(s.start(), "Go")
    assert base.LLM_KEY not in str(raised.value)


def test_agent_context_images_and_the_sender(s):
    context = AgentContext(
        skills=[
            Skill(name="house", content="Always purr."),
            Skill(name="fish", content="Prefer tuna.", trigger=KeywordTrigger(keywords=["dinner"])),
        ],
        system_message_suffix="You live in Oslo.",
        user_message_suffix="Be brief.",
        secrets={"PANTRY_CODE": "open-sesame-41"},
    )
    image = "data:image/png;base64,iVBORw0KGgo="
    s.model.plan(shell("echo $PANTRY_CODE"), say("done"))
    c = s.start(s.agent(agent_context=context))
    content = [TextContent(text="What is for dinner?"), ImageContent(image_urls=[image])]
    c.send_message(Message(role="user", content=content), sender="kitchen")
    run(c)
    request = s.model.requests[-1]
    assert all(w in turns(request, "system")[0] for w in ("Always purr.", "Oslo", "PANTRY_CODE"))
    assert all(w in json.dumps(request["messages"][1]) for w in ("tuna", "Be brief.", image))
    assert "<secret-hidden>" in turns(request, "tool")[0]
    asked = events(c, "MessageEvent")[0]
    assert (asked.sender, asked.activated_skills) == ("kitchen", ["fish"])
    assert "open-sesame-41" not in json.dumps(s.get(c)) + c.state.model_dump_json()


def test_a_secret_is_looked_up_when_it_is_needed(s):
    s.model.plan(shell('echo "$COUNT" > seen'), say("done"))
    url, headers = f"{base.URL}/api/conversations/count", {"X-Session-API-Key": base.KEY}
    c = s.start(secrets={"COUNT": LookupSecret(url=url, headers=headers)})
    run(c, "Go")
    assert int((s.dir / "seen").read_text()) >= 1


def test_ask_agent_and_navigate(s):
    s.model.plan(say("one"), say("two"), say("three"))
    c = s.start()
    run(c, "a")
    run(c, "b")
    assert c.ask_agent("What was first?") == "Side answer"
    c.navigate_to(events(c, "MessageEvent")[1].id)
    run(c, "c")
    assert turns(s.model.requests[-1], "user") == ["a", "c"]
    assert [text for _, text in messages(c)] == ["a", "one", "b", "two", "c", "three"]


def test_many_quick_runs_each_wait_for_their_own_reply(s):
    s.model.plan(*(say(f"reply {n}") for n in range(30)))
    c = s.start()
    for n in range(30):
        run(c, f"message {n}")
        assert c.state.events[-1].kind != "MessageEvent" or c.state.events[-1].source == "agent"
        assert s.get(c, "/agent_final_response") == {"response": f"reply {n}"}


def test_the_socket_takes_messages_resends_history_and_closes_with_its_codes(s):
    s.model.plan(say("heard"))
    c = s.start()
    url = f"{base.URL.replace('http', 'ws')}/sockets/events"

    def frames(socket):
        return (json.loads(socket.recv(base.PATIENCE)) for _ in range(100))

    with connect(f"{url}/{c.id}?session_api_key={base.KEY}") as socket:
        for frame in ('{"type": "auth"}', "{broken", '{"role": "user", "content": "by socket"}'):
            socket.send(frame)
        assert [next(frames(socket))["kind"] for _ in range(2)][1] == "ServerErrorEvent"
        reply = next(f for f in frames(socket) if f.get("llm_response_id"))
    since = f"resend_mode=since&after_timestamp={reply['timestamp']}"
    with connect(f"{url}/{c.id}?session_api_key={base.KEY}&{since}") as socket:
        assert [next(frames(socket)) for _ in range(2)][1] == reply

    for name, key, code in ((c.id, "wrong", 4001), ("0" * 32, base.KEY, 4004)):
        with connect(f"{url}/{name}") as socket, pytest.raises(ConnectionClosed) as closed:
            socket.send(json.dumps({"type": "auth", "session_api_key": key}))
            socket.recv(base.PATIENCE)
        assert closed.value.rcvd.code == code


def test_a_running_conversation_can_be_forked_at_any_moment(s):
    steps = [Reply(call("think", thought=str(n))) for n in range(60)]
    s.model.plan(*steps, say("Done"))
    conversation = s.start()
    conversation.send_message("Think.")
    conversation.run(blocking=False)
    while s.get(conversation)["execution_status"] == "running":
        fork = s.http.post(base.path(conversation, "/fork"), json={})
        assert fork.status_code == 201, fork.text
    assert s.get(conversation)["execution_status"] == "finished"
