"""The emulator enforces IAM. A function may shrug off a denial, so its calls are compared too."""

import io
import json
import zipfile
from dataclasses import asdict
from uuid import uuid4

import boto3
import pytest
from botocore.client import BaseClient

from context_broker.core.caller import Caller
from context_broker.core.tool_schemas import input_schema
from context_broker.jobs.kinds import JobRef
from context_broker.runtime.aws import sweep, tool, worker
from context_broker.runtime.aws.chat import Chat
from context_broker.runtime.catalog import CATALOG
from tests.infra.templates import allowed_actions
from tests.support.arguments import plant
from tests.support.broker import Caller as Client
from tests.support.broker import said
from tests.support.lambda_events import Context, Gateway, sqs_event
from tests.support.provider import speak

ACTION_NAMES = {"sqs:SendMessageBatch": "sqs:SendMessage", "lambda:Invoke": "lambda:InvokeFunction"}
READS_A_SECRET = """
import botocore.exceptions, botocore.session

def handler(event, context):
    try:
        botocore.session.get_session().create_client("secretsmanager").get_secret_value(**event)
    except botocore.exceptions.ClientError as error:
        return error.response["Error"]["Code"]
    return "read"
"""


@pytest.mark.timeout(600)
@pytest.mark.parametrize(
    ("tool", "outcome"),
    [("conv_search_messages", "read"), ("conv_get_history", "AccessDeniedException")],
)
def test_only_the_role_of_a_tool_that_needs_models_can_read_their_keys(deployment, tool, outcome):
    functions, code = boto3.client("lambda"), io.BytesIO()
    with zipfile.ZipFile(code, "w") as archive:
        archive.writestr("reader.py", READS_A_SECRET)
    deployed = functions.get_function_configuration(FunctionName=f"ContextBroker-tool-{tool}")
    name = functions.create_function(
        FunctionName=f"reader-{tool}",
        Runtime=deployed["Runtime"],
        Role=deployed["Role"],
        Handler="reader.handler",
        Timeout=60,
        Code={"ZipFile": code.getvalue()},
    )["FunctionName"]
    functions.get_waiter("function_active_v2").wait(FunctionName=name)
    asked = json.dumps({"SecretId": deployment.outputs["ProviderSecret"]})
    assert json.load(functions.invoke(FunctionName=name, Payload=asked)["Payload"]) == outcome


@pytest.mark.timeout(600)
def test_every_call_that_a_function_makes_is_allowed(deployment, start, monkeypatch):
    alice = Client(deployment.client.url, {"x-api-key": deployment.key, "X-User-Id": "alice"})
    with alice.http:
        values = plant(alice)
    functions = list(deployment.functions())
    calls, seen = set(), set()
    make_call = BaseClient._make_api_call

    def recording(client, operation, parameters):
        action = f"{client.meta.service_model.service_name}:{operation}"
        calls.add(ACTION_NAMES.get(action, action))
        return make_call(client, operation, parameters)

    def exercise(handler, instance):
        if handler == "tool.handler":
            schema = input_schema(CATALOG.tools[instance.wiring.tool])
            names = {
                *schema.get("required", ()),
                *{"conversation_id", "query", "user_id", "confirm"} & {*schema["properties"]},
                *(
                    ["content"]
                    if instance.wiring.tool in ("knowledge_add", "import_fact", "doc_put")
                    else ()
                ),
            }
            caller = asdict(Caller("default", "operator"))
            reply = tool.run(
                instance, {"arguments": {n: values[n] for n in names}, "caller": caller}
            )
            assert reply.get("error", {}).get("type") in (None, "not_found"), reply
        elif handler == "worker.handler":
            bodies = [json.dumps(asdict(JobRef("default", k, str(uuid4())))) for k in CATALOG.jobs]
            assert worker.work(instance, sqs_event(*bodies), Context()) == {"batchItemFailures": []}
        elif handler == "sweep.handler":
            sweep.sweep(instance)
        elif handler == "api.handler":
            gateway = Gateway(instance, deployment.key)
            assert gateway.request("GET", "/health")["statusCode"] == 200
            gateway.call("jobs_status")
        elif handler == "chat.handler":
            gateway = Gateway(instance, deployment.key, Chat)
            request = {"model": "context-broker", "messages": said("Change a setting.")}
            assert gateway.request("POST", "/v1/chat/completions", request)["statusCode"] == 200
            assert {"ssm:PutParameter", "sqs:SendMessage"} <= calls

    def imperator(body):
        if "tools" not in body or body["messages"][-1]["role"] == "tool":
            return speak(body, "Done.")
        return speak(body, calls=[("settings_change", {"tuning": {"imperator_temperature": 0.5}})])

    monkeypatch.setitem(deployment.provider.routes, "/chat/completions", imperator)
    monkeypatch.setattr(BaseClient, "_make_api_call", recording)
    for logical_id, handler, wiring in functions:
        calls.clear()
        exercise(handler, instance := start(wiring))
        if "services" in vars(instance):  # A pool for every tool is more than PostgreSQL takes.
            instance.services.db.close()
        assert calls <= allowed_actions(deployment.template, logical_id), logical_id
        seen |= calls
    assert {wiring.tool for _, _, wiring in functions} >= CATALOG.tools.keys()
    assert seen >= {
        "sqs:SendMessage",
        "dynamodb:PutItem",
        "lambda:InvokeFunction",
        "ssm:PutParameter",
    }
