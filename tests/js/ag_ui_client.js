// The official AG-UI client, driven by lines of JSON on stdin. It prints each event, and then how the run went.
import { createInterface } from "node:readline";
import { HttpAgent } from "@ag-ui/client";

const agents = new Map();
const print = (value) => console.log(JSON.stringify(value));

// The client warns of what it has to repair or drop, which a correct server never causes.
let warnings = [];
console.warn = (...words) => warnings.push(words.join(" "));
console.error = () => {};

async function run({ name, config, message, parameters }) {
  if (!agents.has(name)) agents.set(name, new HttpAgent(config));
  const agent = agents.get(name);
  if (message) agent.addMessage(message);
  warnings = [];
  const outcome = await agent
    .runAgent(parameters, { onEvent: ({ event }) => void print({ name, event }) })
    .catch((error) => ({ error: error.message }));
  print({ name, ...outcome, messages: agent.messages, interrupts: agent.pendingInterrupts, warnings });
}

createInterface({ input: process.stdin })
  .on("line", (line) => {
    const command = JSON.parse(line);
    command.abort ? agents.get(command.abort).abortRun() : run(command);
  })
  .on("close", () => process.exit());
