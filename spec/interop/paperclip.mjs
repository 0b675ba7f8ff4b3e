// Drives Paperclip's own bridge, from the package in PEER_PACKAGE, in the current folder.
//
//   gateway-source        prints its gateway
//   host TRANSPORT URL    starts its host as an adapter does, writes ./ready, and stops on SIGTERM;
//                         the sandbox is this folder, with SANDBOX_PATH as its PATH
//   shared-folder URL     the same with its fastest queue, whose host reads the folder itself
//   adapter COMMAND ARG…  runs an adapter's command as Paperclip does
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { text } from "node:stream/consumers";
import { setTimeout } from "node:timers/promises";

const { PEER_PACKAGE, SANDBOX_PATH, PAPERCLIP_API_KEY, PAPERCLIP_API_URL, PAPERCLIP_RUN_ID } = process.env;
const load = (name) => import(`${PEER_PACKAGE}/dist/${name}.js`);

function inSandbox([program, ...args], env, stderr) {
  const child = spawn(program, args, { env: { PATH: SANDBOX_PATH, ...env }, stdio: ["pipe", "pipe", stderr] });
  child.stdin.on("error", () => {}); // a command need not read its input
  return child;
}

async function execute({ command, args, env, stdin }) {
  const child = inSandbox([command, ...args], env, "pipe");
  child.stdin.end(stdin);
  const [stdout, stderr, [exitCode, signal]] = await Promise.all([
    text(child.stdout),
    text(child.stderr),
    once(child, "exit"),
  ]);
  return { stdout, stderr, exitCode, signal, timedOut: false };
}

async function openDuplexChannel({ command }) {
  const child = inSandbox(command, {}, "inherit");
  const end = async () => void child.kill();
  return {
    onData: (receive) => void child.stdout.on("data", receive),
    onExit: (report) => void child.once("exit", (exitCode) => report({ exitCode })),
    write: (bytes) => void child.stdin.write(bytes),
    stop: end,
    close: end,
  };
}

async function serveUntilStopped(ready, stop) {
  const stopped = once(process, "SIGTERM");
  writeFileSync("ready.tmp", JSON.stringify(ready));
  renameSync("ready.tmp", "ready");
  await stopped;
  await stop();
  process.exit();
}

const roles = {
  async "gateway-source"() {
    process.stdout.write((await load("sandbox-callback-bridge")).getSandboxCallbackBridgeServerSource());
  },

  async host(transport, hostApiUrl) {
    const started = await (await load("execution-target")).startAdapterExecutionTargetPaperclipBridge({
      adapterKey: "spec",
      enableSandboxDuplexBridge: transport === "http2",
      hostApiToken: PAPERCLIP_API_KEY,
      hostApiUrl,
      runId: PAPERCLIP_RUN_ID,
      target: {
        effectiveCapabilities: { duplexCommandStream: true },
        kind: "remote",
        remoteCwd: process.cwd(),
        runner: { execute, openDuplexChannel },
        streamRunLogs: false,
        transport: "sandbox",
      },
    });
    const { PAPERCLIP_API_URL: url, PAPERCLIP_API_KEY: token, PAPERCLIP_API_BRIDGE_MODE: mode } = started.env;
    await serveUntilStopped({ url, token, mode }, () => started.stop());
  },

  async "shared-folder"(api) {
    const peer = await load("sandbox-callback-bridge");
    const [queueDir, token] = [`${process.cwd()}/queue`, peer.createSandboxCallbackBridgeToken()];
    const credential = { authorization: `Bearer ${PAPERCLIP_API_KEY}` };
    const handleRequest = async (request) => {
      const reply = await fetch(api + request.path, { headers: { ...request.headers, ...credential } });
      return { status: reply.status, headers: { "content-type": "application/json" }, body: await reply.text() };
    };
    const client = peer.createFileSystemSandboxCallbackBridgeQueueClient();
    await peer.startSandboxCallbackBridgeWorker({ client, queueDir, handleRequest });
    writeFileSync("gateway.mjs", peer.getSandboxCallbackBridgeServerSource());
    const variables = { PAPERCLIP_BRIDGE_QUEUE_DIR: queueDir, PAPERCLIP_BRIDGE_TOKEN: token };
    const gateway = inSandbox(["node", "gateway.mjs"], variables, "inherit");
    for (let tries = 0; tries < 1000 && !existsSync(`${queueDir}/ready.json`); tries++) await setTimeout(10);
    const url = JSON.parse(readFileSync(`${queueDir}/ready.json`)).baseUrl;
    await serveUntilStopped({ url, token }, () => gateway.kill("SIGKILL"));
  },

  async adapter(command, ...args) {
    const result = await (await load("server-utils")).runChildProcess(PAPERCLIP_RUN_ID, command, args, {
      cwd: process.cwd(),
      env: { PAPERCLIP_API_KEY, PAPERCLIP_API_URL, PAPERCLIP_RUN_ID },
      graceSec: 1,
      onLog: async (name, chunk) => void process[name].write(chunk),
      timeoutSec: 20,
    });
    process.exitCode = result.exitCode ?? 1;
  },
};

const [role, ...operands] = process.argv.slice(2);
await roles[role](...operands);
