import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:http";
import { test } from "node:test";
import { fileURLToPath } from "node:url";

import { chromium } from "playwright-core";

import { KEY, call, listen, say, startWorld } from "./world.mjs";

test("Agent Canvas holds a chat with tool calls", { timeout: 300_000 }, async (t) => {
  const probe = createServer();
  const origin = await listen(t, probe);
  const { url, model } = await startWorld(t, [origin]);
  probe.close();
  await serveCanvas(t, origin, url);
  const { page, problems } = await openPage(t);

  model.plan.push(
    call("terminal", { command: "echo $((6 * 7))", summary: "Multiply in the shell" }),
    call("canvas_ui_control", { command: "open_tab", tab: "terminal" }),
    say("Six times seven is **42**."),
    say("You are welcome."),
  );
  const send = async (text) => {
    await page.getByTestId("chat-input").fill(text);
    await page.getByTestId("submit-button").click();
  };
  try {
    await page.goto(origin);
    await page.getByLabel("Send anonymous usage data").uncheck();
    await page.getByTestId("confirm-telemetry-preferences").click();
    await send("What is six times seven?");
    await page.getByText("Six times seven is 42.").waitFor();
    await send("Thank you!");
    await page.getByText("You are welcome.").waitFor();
    assert.match(JSON.stringify(model.requests[1].messages.at(-1)), /"tool".*42/);

    await page.reload();
    await page.getByText("You are welcome.").waitFor();
    await page.getByTestId("conversation-card").getByText("A first chat").waitFor();
    await page.getByText("2 actions completed").click();
    await page.getByText("Multiply in the shell").waitFor();
  } finally {
    if (process.env.SCREENSHOT) await page.screenshot({ path: process.env.SCREENSHOT });
    problems.forEach((problem) => t.diagnostic(problem));
  }
  assert.deepEqual(problems, []);
});

// Canvas' own file server, which passes API calls on to `backend`.
async function serveCanvas(t, origin, backend) {
  const routes = ["/api", "/sockets", "/server_info"].flatMap((path) => [
    "--route",
    `${path}=${backend}`,
  ]);
  const address = ["--host", "127.0.0.1", "--port", new URL(origin).port];
  const options = ["--session-api-key", KEY, "--disable-telemetry", ...address, ...routes];
  const server = spawn(process.execPath, ["scripts/static-server.mjs", ...options], {
    cwd: fileURLToPath(new URL("canvas", import.meta.url)),
    stdio: ["ignore", "pipe", "inherit"],
  });
  t.after(() => server.kill());
  await once(server.stdout, "data");
}

// A page that reaches only loopback. `problems` collects its toasts, crashes and 500s.
async function openPage(t) {
  const browser = await chromium.launch({
    executablePath: process.env.CHROMIUM,
    args: ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"],
  });
  t.after(() => browser.close());
  const page = await browser.newPage({ viewport: { width: 1400, height: 850 }, locale: "en-US" });
  page.setDefaultTimeout(60_000);
  await page.route(
    (url) => url.hostname !== "127.0.0.1",
    (route) => route.abort(),
  );

  const problems = [];
  page.on("pageerror", (error) => problems.push(`crash: ${error.message}`));
  page.on("response", (response) => {
    if (response.status() === 500) problems.push(`500: ${response.url()}`);
  });
  await page.exposeFunction("sawToast", (text) => {
    if (!text.startsWith("Creating conversation")) problems.push(`toast: ${text}`);
  });
  await page.addInitScript(() => {
    localStorage.setItem("openhands-onboarded", "1");
    const seen = new WeakSet();
    const look = () => {
      for (const toast of document.querySelectorAll("[data-rht-toaster] [role=status]")) {
        if (!seen.has(toast)) window.sawToast(toast.textContent);
        seen.add(toast);
      }
    };
    new MutationObserver(look).observe(document, { childList: true, subtree: true });
  });
  return { page, problems };
}
