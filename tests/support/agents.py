"""Tool loops on the official clients, with only the base URL and the key changed."""

import asyncio
import json
import re

import anthropic
import openai

from tests.support.strict import MODEL, Say

PROMPT = "You are a careful engineer."
TASK = "Read the files one by one, and never touch legacy_billing.py."
DONE = "All of them are read."
PARAMETERS = {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]}
READ = {"name": "read", "description": "Read a file."}
READ_IN = {
    "chat": {"type": "function", "function": READ | {"parameters": PARAMETERS}},
    "responses": {"type": "function", **READ, "parameters": PARAMETERS, "strict": False},
    "messages": READ | {"input_schema": PARAMETERS},
}


def read(path: str) -> str:
    """Read a file."""
    lines = [f"line {n} of {path} says nothing much of any use to anyone" for n in range(24)]
    lines[12] = f"the key of {path} is plum {'quince ' * 3}{len(path)}"
    return "\n".join([*lines, f"end of {path}."])


def files_read(body):
    """The number of the newest file whose text a request holds, plus one."""
    return max(map(int, re.findall(r"end of file_(\d+)\.py", json.dumps(body))), default=-1) + 1


def reading(count):
    """A model that reads so many files."""

    def script(body):
        if (done := files_read(body)) >= count:
            return DONE
        return Say(f"Now number {done}." * (done % 2), [("read", {"path": f"file_{done}.py"})])

    return script


class _Agent:
    def __init__(self, url, key="unused", stream=False, model=MODEL, **headers):
        self.stream, self.history, self.called = stream, [], []
        self.connection = {"api_key": key, "max_retries": 0, "default_headers": headers}
        self.url, self.model = url, model

    def run(self, text=TASK):
        """Gives the last answer."""
        self.history.append({"role": "user", "content": text})
        with self.connect() as client:
            while True:
                said, calls = self.ask(client)
                if not calls:
                    return said
                self.called += [name for _, name, _ in calls]
                self.tell([(id_, read(**given)) for id_, _, given in calls])

    def connect(self):
        return openai.OpenAI(base_url=f"{self.url}/memory/v1", **self.connection)


class ChatAgent(_Agent):
    profile = "deepseek"

    def ask(self, client):
        request = {
            "model": self.model,
            "messages": [{"role": "system", "content": PROMPT}, *self.history],
            "tools": [READ_IN["chat"]],
        }
        if self.stream:
            with client.chat.completions.stream(**request) as events:
                choice = events.get_final_completion().choices[0]
        else:
            choice = client.chat.completions.create(**request).choices[0]
        self.history.append(message := choice.message.model_dump(exclude_none=True))
        calls = message.get("tool_calls", [])
        assert (message["role"], choice.finish_reason == "tool_calls") == ("assistant", bool(calls))
        for call in calls:
            call.pop("index", None)
        return message.get("content"), [
            (c["id"], c["function"]["name"], json.loads(c["function"]["arguments"])) for c in calls
        ]

    def tell(self, results):
        self.history += [{"role": "tool", "tool_call_id": i, "content": r} for i, r in results]


class ResponsesAgent(_Agent):
    profile = "openai"

    def ask(self, client):
        request = {"model": self.model, "instructions": PROMPT, **self.state()}
        request["tools"] = [READ_IN["responses"]]
        if self.stream:
            with client.responses.stream(**request) as events:
                numbers = [event.sequence_number for event in events]
                response = events.get_final_response()
            assert numbers == list(range(len(numbers)))
        else:
            response = client.responses.create(**request)
        self.remember(response)
        calls = (item for item in response.output if item.type == "function_call")
        return response.output_text, [(c.call_id, c.name, json.loads(c.arguments)) for c in calls]

    def state(self):
        return {"input": self.history, "store": False}

    def remember(self, response):
        self.history += [item.model_dump(exclude_none=True) for item in response.output]

    def tell(self, results):
        self.history += [
            {"type": "function_call_output", "call_id": i, "output": r} for i, r in results
        ]


class ChainedAgent(ResponsesAgent):
    """It sends only what is new, after `previous_response_id`."""

    previous = None

    def state(self):
        return {"input": self.history, "previous_response_id": self.previous or openai.omit}

    def remember(self, response):
        self.history, self.previous = [], response.id


class MessagesAgent(_Agent):
    profile = "anthropic"

    def connect(self):
        return anthropic.Anthropic(base_url=f"{self.url}/memory", **self.connection)

    def ask(self, client):
        request = {
            "model": self.model,
            "system": PROMPT,
            "messages": self.history,
            "max_tokens": 500,
        }
        request["tools"] = [READ_IN["messages"]]
        if self.stream:
            with client.messages.stream(**request) as events:
                message = events.get_final_message()
        else:
            message = client.messages.create(**request)
        self.history.append({"role": "assistant", "content": message.content})
        calls = [(b.id, b.name, b.input) for b in message.content if b.type == "tool_use"]
        assert (message.stop_reason == "tool_use") == bool(calls)
        return "".join(block.text for block in message.content if block.type == "text"), calls

    def tell(self, results):
        blocks = [{"type": "tool_result", "tool_use_id": i, "content": r} for i, r in results]
        self.history.append({"role": "user", "content": blocks})


class SdkAgent(_Agent):
    """The OpenAI Agents SDK runs the loop. With `session`, the server keeps its history."""

    profile, session = "openai", False

    def run(self, text=TASK):
        return asyncio.run(self._run(text))

    async def _run(self, text):
        import agents

        agents.set_tracing_disabled(True)
        async with openai.AsyncOpenAI(
            base_url=f"{self.url}/memory/v1", **self.connection
        ) as client:
            model = agents.OpenAIResponsesModel(self.model, client)
            tools = [agents.function_tool(read)]
            agent = agents.Agent(name="Reader", instructions=PROMPT, model=model, tools=tools)
            options = {"max_turns": 50}
            if self.session:
                options["conversation_id"] = (await client.conversations.create()).id
            if not self.stream:
                return (await agents.Runner.run(agent, text, **options)).final_output
            result = agents.Runner.run_streamed(agent, text, **options)
            async for _ in result.stream_events():
                pass
            return result.final_output


class SdkConversationAgent(SdkAgent):
    session = True
