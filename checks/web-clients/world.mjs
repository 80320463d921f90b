// The binary in a throw-away home, with one profile that calls a scripted model.

import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { json } from "node:stream/consumers";

export const KEY = "key-for-checks";

/** Starts both, and stops them when the test `t` ends. Pages from `origins` may call the API. */
export async function startWorld(t, origins = []) {
  const folder = realpathSync(mkdtempSync(join(tmpdir(), "smolpaws-")));
  const home = join(folder, ".smolpaws");
  mkdirSync(home);
  writeFileSync(join(home, "config.toml"), `[server]\nallow_origins = ${JSON.stringify(origins)}`);

  const model = await startModel(t);
  const options = {
    cwd: folder,
    env: { PATH: process.env.PATH, HOME: folder, SESSION_API_KEY: KEY },
  };
  const add = "profile add scripted --provider openai-compatible --model scripted --base-url";
  execFileSync(process.env.SMOLPAWS_BIN, [...add.split(" "), model.url], options);
  const server = spawn(process.env.SMOLPAWS_BIN, ["serve", "--port", "0"], options);
  const exited = once(server, "exit");
  t.after(async () => {
    server.kill();
    await exited;
    rmSync(folder, { recursive: true, force: true });
  });
  const [listening] = await once(createInterface(server.stderr), "line");
  return { url: listening.match(/http:\/\/[\d.]+:\d+/)[0], folder, model };
}

/** Listens on a free loopback port until the test `t` ends, and gives the address. */
export async function listen(t, server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
}

/** A reply of the model that calls a tool. */
export function call(name, args) {
  const id = `call_${crypto.randomUUID()}`;
  const fn = { name, arguments: JSON.stringify(args) };
  return [{ tool_calls: [{ index: 0, id, type: "function", function: fn }] }];
}

/** A reply of the model that comes word by word. */
export function say(text) {
  return text.split(/(?= )/).map((content) => ({ content }));
}

// Requests with tools are the agent's and follow `plan`. The others ask for a title.
async function startModel(t) {
  const [plan, requests] = [[], []];
  const server = createServer(async (request, response) => {
    const body = await json(request);
    if (body.tools) requests.push(body);
    const deltas = body.tools ? plan.shift() : say("A first chat");
    if (!deltas) return response.writeHead(400).end("The plan has no reply left.");
    const end = { delta: {}, finish_reason: deltas[0].tool_calls ? "tool_calls" : "stop" };
    response.writeHead(200, { "content-type": "text/event-stream" });
    for (const choice of [...deltas.map((delta) => ({ delta })), end]) {
      response.write(`data: ${JSON.stringify({ choices: [{ index: 0, ...choice }] })}\n\n`);
    }
    response.end("data: [DONE]\n\n");
  });
  return { url: `${await listen(t, server)}/v1`, plan, requests };
}
