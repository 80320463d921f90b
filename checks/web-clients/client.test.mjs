import assert from "node:assert/strict";
import { EventEmitter, on } from "node:events";
import { join } from "node:path";
import { test } from "node:test";

import { Agent, Conversation, ConversationManager, Workspace } from "@openhands/typescript-client";

import { KEY, call, say, startWorld } from "./world.mjs";

test("the TypeScript client creates, chats and streams", { timeout: 120_000 }, async (t) => {
  const { url: host, folder, model } = await startWorld(t);
  const manager = new ConversationManager({ host, apiKey: KEY });
  assert.ok((await manager.tools.listTools()).includes("terminal"));
  const { agent_settings } = await manager.settings.getSettings({ exposeSecrets: "encrypted" });
  const llm = { ...agent_settings.llm, stream: true };

  const socket = new EventEmitter();
  const frames = on(socket, "frame");
  const until = async (isLast, events = []) => {
    const [event] = (await frames.next()).value;
    return isLast(event) ? events : until(isLast, [...events, event]);
  };
  const conversation = new Conversation(
    new Agent({ llm, tools: [{ name: "terminal" }] }),
    new Workspace({ host, apiKey: KEY, workingDir: join(folder, "work") }),
    {
      callback: (event) => socket.emit("frame", event),
      onError: (error) => socket.emit("error", error),
    },
  );
  t.after(() => conversation.close());
  await conversation.start();
  await conversation.startWebSocketClient();
  await until((event) => event.key === "full_state");

  model.plan.push(call("terminal", { command: "echo $((6 * 7))" }), say("It comes to 42."));
  await conversation.sendMessage("What is six times seven?");
  await conversation.run();
  const events = await until((event) => event.value === "finished");

  const ofKind = (kind) => events.filter((event) => event.kind === kind);
  assert.equal(ofKind("ObservationEvent")[0].observation.content[0].text.trim(), "42");
  const deltas = ofKind("StreamingDeltaEvent").map((event) => event.content);
  assert.deepEqual(deltas, ["It", " comes", " to", " 42."]);
  assert.equal(await conversation.getAgentFinalResponse(), "It comes to 42.");
  const { items } = await manager.searchConversations();
  assert.equal(items[0].id, conversation.id);
});
