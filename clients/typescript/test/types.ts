import { Client } from "context-broker-client";

const client = new Client({ url: "http://localhost:8080" });
const found = await client.conv_search({ date_from: new Date() });
found.conversations[0].total_messages satisfies number;
// @ts-expect-error: a required argument is missing
await client.conv_get_history({});
// @ts-expect-error: an argument is misspelt
await client.conv_search({ qery: "tea" });
// @ts-expect-error: it has no pages
client.paginate("jobs_status");
// @ts-expect-error: a fact has no such field
for await (const fact of client.paginate("knowledge_list")) fact.colour;
