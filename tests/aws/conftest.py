import json
from dataclasses import dataclass
from uuid import uuid4

import boto3
import pytest
import yaml
from psycopg.conninfo import conninfo_to_dict

from context_broker.backends.aws import clients
from context_broker.jobs.kinds import QUEUES
from context_broker.runtime.aws.environment import VARIABLE, Wiring
from context_broker.runtime.aws.instance import Instance
from infra.ready import address
from tests.support.broker import BY_RULES, Caller
from tests.support.databases import new_database
from tests.support.emulator import deploy, running_emulator
from tests.support.provider import running_provider

SMALL_CONTEXT = 3_000


@pytest.fixture(scope="session")
def emulator(tmp_path_factory):
    directory = tmp_path_factory.mktemp("emulator")
    with running_emulator(directory) as environment, pytest.MonkeyPatch.context() as patch:
        for name, value in environment.items():
            patch.setenv(name, value)
        patch.setenv("CDK_DISABLE_CLI_TELEMETRY", "true")
        patch.setenv("CDK_HOME", str(directory))
        clients._session.cache_clear()
        clients._client.cache_clear()
        yield environment["AWS_ENDPOINT_URL"]


@dataclass
class Deployment:
    client: Caller
    key: str
    outputs: dict
    template: dict
    provider: object

    def functions(self):
        """Each function's logical id, handler and wiring, as deployed."""
        pages = boto3.client("cloudformation").get_paginator("list_stack_resources")
        for resource in pages.paginate(StackName="ContextBroker").search("StackResourceSummaries"):
            if resource["ResourceType"] == "AWS::Lambda::Function":
                name = resource["PhysicalResourceId"]
                function = boto3.client("lambda").get_function_configuration(FunctionName=name)
                if wiring := function.get("Environment", {}).get("Variables", {}).get(VARIABLE):
                    wiring = Wiring.model_validate_json(wiring)
                    yield resource["LogicalResourceId"], function["Handler"], wiring


@pytest.fixture(scope="session")
def deployment(emulator, postgres, tmp_path_factory):
    """The application stack, with a function for each tool, on a database that it migrates."""
    directory = tmp_path_factory.mktemp("deployment")
    with new_database(postgres, "template0") as url, running_provider() as provider:
        settings = directory / "settings.yml"
        sizes = {"context_tokens": {"small": SMALL_CONTEXT}}
        sections = {
            "embeddings": provider.settings(),
            "llm": provider.settings(job_models={"summaries": "summariser"}, **sizes),
            "chat": {"upstreams": {"anthropic": {"base_url": provider.url, **sizes}}},
            "knowledge": BY_RULES,
            "rate_limits": {"user_requests_per_minute": 300},
            "imperator": {"admin_tools": True},
        }
        settings.write_text(yaml.safe_dump(sections))
        database = conninfo_to_dict(url)
        outputs, template = deploy(
            directory,
            settings=settings,
            database_host=database["host"],
            database_port=database["port"],
            database_name=database["dbname"],
            database_user=database["user"],
        )
        secret = boto3.client("secretsmanager").get_secret_value(SecretId=outputs["OperatorSecret"])
        key = secret["SecretString"]
        client = Caller(address(outputs), {"Authorization": f"Bearer {key}"})
        yield Deployment(client, key, outputs, template, provider)
        client.http.close()


@pytest.fixture
def wiring(emulator, database_url):
    """Queues and tables that no deployed function reads, for handlers run in this process."""
    name, database = uuid4().hex, conninfo_to_dict(database_url)
    boto3.client("ssm").put_parameter(Name=name, Type="String", Value="log_level: INFO")
    secrets = {"database": json.dumps({"username": database["user"], "password": "x"})}
    for kind, text in (secrets | {"operator": name, "provider": "{}"}).items():
        boto3.client("secretsmanager").create_secret(Name=f"{name}-{kind}", SecretString=text)
    boto3.client("dynamodb").create_table(
        TableName=name,
        KeySchema=[{"AttributeName": "name", "KeyType": "HASH"}],
        AttributeDefinitions=[{"AttributeName": "name", "AttributeType": "S"}],
        BillingMode="PAY_PER_REQUEST",
    )
    queue = boto3.client("sqs").create_queue(QueueName=name)["QueueUrl"]
    return Wiring(
        settings_parameter=name,
        database_secret=f"{name}-database",
        operator_secret=f"{name}-operator",
        provider_secret=f"{name}-provider",
        database_host=database["host"],
        database_name=database["dbname"],
        database_tls="disable",
        queues=dict.fromkeys(QUEUES, queue),
        lock_table=name,
    )


@pytest.fixture
def start():
    """Starts instances as Lambda would, and closes their connections afterwards."""
    instances = []

    def start(wiring, **changes):
        instances.append(Instance(wiring.model_copy(update=changes)))
        return instances[-1]

    yield start
    for instance in instances:
        if "services" in vars(instance):
            instance.services.db.close()
