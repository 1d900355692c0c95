// Calls a tool through the TypeScript client for each line of stdin, and prints how long it took.
import { registerHooks } from "node:module";
import { createInterface } from "node:readline";

// The client runs from its source, whose imports name the files that a build would make.
registerHooks({ resolve: (name, context, next) => next(name.replace(/\.js$/, ".ts"), context) });
const { Client } = await import("../../clients/typescript/src/index.ts");

const client = new Client({ url: process.argv[2] });
for await (const line of createInterface({ input: process.stdin })) {
  const [tool, input] = JSON.parse(line);
  const started = performance.now();
  await client.call(tool, input);
  console.log(performance.now() - started);
}
