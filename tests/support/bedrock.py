"""Bedrock on loopback. It holds requests to botocore's service models and AWS's stated limits."""

import json
import os
import re
import struct
import threading
import zlib
from contextlib import contextmanager, suppress
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import chain, pairwise
from urllib.parse import unquote

import botocore.session
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

LLM = "global.amazon.nova-2-lite-v1:0"
TITAN, COHERE, RERANKER = "amazon.titan-embed-text-v2:0", "cohere.embed-v4:0", "amazon.rerank-v1:0"
USAGE = {"inputTokens": 90, "outputTokens": 10, "totalTokens": 110, "cacheReadInputTokens": 10}
_STATUSES = {"Validation": 400, "AccessDenied": 403, "ResourceNotFound": 404, "Throttling": 429}
_TYPES = {"string": str, "blob": str, "integer": int, "float": (int, float), "boolean": bool}


class Refusal(Exception):
    def __init__(self, message, kind="Validation"):
        self.message, self.kind, self.status = message, f"{kind}Exception", _STATUSES[kind]


def require(condition, message):
    if not condition:
        raise Refusal(message)


@cache
def operation(service, name):
    return botocore.session.get_session().get_service_model(service).operation_model(name)


def hold_to(shape, value, path=""):
    """boto3 itself checks no maximum, pattern or enumeration."""
    rules = shape.metadata
    if shape.type_name == "structure" and not shape.is_document_type:
        require({*shape.required_members} <= value.keys() <= shape.members.keys(), f"{path}: keys")
        require(not shape.is_tagged_union or len(value) == 1, f"{path} takes one member")
        for name, member in value.items():
            hold_to(shape.members[name], member, f"{path}.{name}")
    elif shape.type_name == "list":
        for item in value:
            hold_to(shape.member, item, f"{path}[]")
    require(isinstance(value, _TYPES.get(shape.type_name, object)), f"{path} has the wrong type")
    size = value if isinstance(value, int | float) else len(value)
    require(rules.get("min", size) <= size <= rules.get("max", size), f"{path} is out of range")
    require(value in rules.get("enum", [value]), f"{path} is not one of its values")
    if "pattern" in rules and path != ".modelId":
        require(re.fullmatch(rules["pattern"], value), f"{path} does not match its pattern")


def check_turns(body):
    messages, used = body["messages"], []
    require(messages[0]["role"] == "user", "A conversation must start with a user message.")
    for before, after in pairwise([{"role": None, "content": []}, *messages]):
        require(before["role"] != after["role"], "A conversation must alternate between roles.")
        blocks = after["content"]
        require(blocks and all(each.get("text", "x").strip() for each in blocks), "Text is blank.")
        calls = [each["toolUse"]["toolUseId"] for each in before["content"] if "toolUse" in each]
        results = [each["toolResult"]["toolUseId"] for each in blocks if "toolResult" in each]
        require(sorted(calls) == sorted(results), "Expected toolResult blocks for each toolUse.")
        require(all("toolResult" in each for each in blocks[: len(results)]), "Results must lead.")
        used += calls
    require(len(used) == len(set(used)), "tool_use ids must be unique.")
    require("toolConfig" in body or not used, "The toolConfig field must be defined.")


def says(*blocks, stop=None):
    """A reply of Converse. A text stands for its block."""
    content = [{"text": each} if isinstance(each, str) else each for each in blocks]
    calls = any(isinstance(each, dict) and "toolUse" in each for each in content)
    return {
        "output": {"message": {"role": "assistant", "content": content}},
        "stopReason": stop or ("tool_use" if calls else "end_turn"),
        "usage": USAGE,
        "metrics": {"latencyMs": 1},
    }


def uses(name, **arguments):
    return {"toolUse": {"toolUseId": f"tooluse_{name}", "name": name, "input": arguments}}


def events_of(reply):
    yield "messageStart", {"role": "assistant"}
    for index, block in enumerate(reply["output"]["message"]["content"]):
        place = {"contentBlockIndex": index}
        match block:
            case Refusal():
                yield block.kind[0].lower() + block.kind[1:], {"message": block.message}
                return
            case {"toolUse": {"input": arguments, **named}}:
                yield "contentBlockStart", place | {"start": {"toolUse": named}}
                text = json.dumps(arguments)
                deltas = [{"toolUse": {"input": piece}} for piece in (text[:3], text[3:])]
            case {"reasoningContent": {"reasoningText": thought}}:
                deltas = [{"reasoningContent": {name: text}} for name, text in thought.items()]
            case {"text": text}:
                deltas = [{"text": word} for word in re.findall(r"\S+\s*", text)]
            case _:
                deltas = [block]
        yield from (("contentBlockDelta", place | {"delta": delta}) for delta in deltas)
        yield "contentBlockStop", place
    yield "messageStop", {"stopReason": reply["stopReason"]}
    yield "metadata", {name: reply[name] for name in ("usage", "metrics")}


def framed(kind, fields):
    """One message of AWS's event stream encoding."""
    hold_to(operation("bedrock-runtime", "ConverseStream").output_shape, {"stream": {kind: fields}})
    form = "exception" if kind.endswith("Exception") else "event"
    headers = b"".join(
        bytes([len(name)]) + name.encode() + struct.pack("!BH", 7, len(value)) + value.encode()
        for name, value in {":message-type": form, f":{form}-type": kind}.items()
    )
    payload = json.dumps(fields).encode()
    prelude = struct.pack("!II", 16 + len(headers) + len(payload), len(headers))
    message = prelude + struct.pack("!I", zlib.crc32(prelude)) + headers + payload
    return message + struct.pack("!I", zlib.crc32(message))


class Bedrock:
    """Tests replace `converse` and `native`, queue `refusals`, and read `requests`."""

    def __init__(self):
        self.url = None
        self.synonyms = {}
        self.refusals = []
        self.unusable = {}
        self.requests = []
        self.converse = lambda body: says("A scripted summary.")
        # Answers at Bedrock's OpenAI and Anthropic addresses.
        self.native = lambda path, body: {"answered_at": path}

    def settings(self, model=None, **more):
        return {"provider": "bedrock", "base_url": self.url, "model": model, **more}

    def bodies(self, ending):
        return [body for path, body, _ in self.requests if path.endswith(ending)]

    def answer(self, path, body):
        named = re.fullmatch(r"/model/(.+)/([a-z-]+)", path)
        model, action = named.groups() if named else (body.get("model"), path)
        if refusal := self.unusable.get(model) or (self.refusals and self.refusals.pop()):
            raise refusal
        if action == "/rerank":
            return self.rerank(body)
        if action == "invoke":
            return self.titan(body) if model == TITAN else self.cohere(body)
        if not named:
            return self.native(path, body)
        hold_to(operation("bedrock-runtime", "Converse").input_shape, body | {"modelId": model})
        check_turns(body)
        reply = self.converse(body)
        return reply if action == "converse" else (framed(*each) for each in events_of(reply))

    def vector(self, text, size):
        """A bag of words, in which synonyms share a dimension."""
        vector = [0.001] * size
        for word in re.findall(r"\w+", text.lower()):
            vector[zlib.crc32(self.synonyms.get(word, word).encode()) % size] += 1
        return vector

    def titan(self, body):
        require(body.keys() <= {"inputText", "dimensions", "normalize"}, "Malformed input request.")
        require(0 < len(body["inputText"]) <= 50_000, "Too many input tokens, or none.")
        require((size := body.get("dimensions", 1_024)) in (256, 512, 1_024), "Bad dimensions.")
        return {"embedding": self.vector(body["inputText"], size), "inputTextTokenCount": 1}

    def cohere(self, body):
        require(body["input_type"] in ("search_query", "search_document"), "Bad input_type.")
        require(0 < len(body["texts"]) <= 96 and all(body["texts"]), "Malformed input request.")
        require(body["embedding_types"] == ["float"], "Only floats are scripted.")
        size = body.get("output_dimension", 1_536)
        return {"embeddings": {"float": [self.vector(text, size) for text in body["texts"]]}}

    def rerank(self, body):
        """The longest text is best, and results come two to a page."""
        hold_to(operation("bedrock-agent-runtime", "Rerank").input_shape, body)
        texts = [each["inlineDocumentSource"]["textDocument"]["text"] for each in body["sources"]]
        results = [{"index": n, "relevanceScore": len(text)} for n, text in enumerate(texts)]
        start = int(body.get("nextToken", 0))
        more = {"nextToken": str(start + 2)} if start + 2 < len(results) else {}
        return {"results": results[start : start + 2]} | more


def check_signature(handler, payload):
    given = re.fullmatch(
        r"AWS4-HMAC-SHA256 Credential=\w+/\d+/([\w-]+)/bedrock/aws4_request, "
        r"SignedHeaders=(\S+), Signature=(\w+)",
        handler.headers.get("authorization", ""),
    )
    if given:
        headers = {name: handler.headers[name] for name in given[2].split(";")}
        request = AWSRequest(handler.command, f"http://{headers['host']}{handler.path}", headers)
        request.context["timestamp"], request.data = headers["x-amz-date"], payload
        signer = SigV4Auth(
            Credentials("", os.environ["AWS_SECRET_ACCESS_KEY"]), "bedrock", given[1]
        )
        text = signer.string_to_sign(request, signer.canonical_request(request))
        if signer.signature(text, request) == given[3]:
            return
    raise Refusal("The request signature we calculated does not match.", "AccessDenied")


@contextmanager
def running_bedrock():
    bedrock = Bedrock()

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_POST(self):
            payload = self.rfile.read(int(self.headers.get("content-length", 0)))
            path, body = unquote(self.path), json.loads(payload or "{}")
            bedrock.requests.append((path, body, self.headers))
            try:
                check_signature(self, payload)
                reply = bedrock.answer(path, body)
            except Refusal as refusal:
                told = json.dumps({"message": refusal.message}).encode()
                self.send(refusal.status, [told], {"x-amzn-errortype": refusal.kind})
            else:
                told = {"x-amzn-bedrock-input-token-count": "7"} if COHERE in path else {}
                chunks = [json.dumps(reply).encode()] if isinstance(reply, dict) else reply
                self.send(200, chunks, told)

        def send(self, status, chunks, headers=()):
            self.send_response(status)
            for name, value in {"transfer-encoding": "chunked", **dict(headers)}.items():
                self.send_header(name, value)
            self.end_headers()
            with suppress(ConnectionError):
                for chunk in chain(chunks, [b""]):
                    self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))

        do_GET = do_POST  # noqa: N815

        def log_message(self, *args):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        bedrock.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield bedrock
        server.shutdown()
