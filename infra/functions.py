"""Making a function: its role, its network and its wiring all follow from what it needs."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from aws_cdk import ArnFormat, Duration, RemovalPolicy, Stack
from aws_cdk import aws_ec2 as ec2
from aws_cdk import aws_iam as iam
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_logs as logs
from constructs import Construct

from context_broker.core.tool import Need
from context_broker.runtime.aws.environment import VARIABLE, Wiring
from infra.bedrock import Bedrock
from infra.configuration import Configuration, arn_of
from infra.database import IamUser, Postgres
from infra.events import Events
from infra.graph import Graph
from infra.layer import LAMBDA_PYTHON, ROOT
from infra.nag import excuse, excuse_wildcard
from infra.network import Network
from infra.queues import Queues

SERVICE = "context-broker"
NAMESPACE = "ContextBroker"
RUNTIME = lambda_.Runtime(f"python{LAMBDA_PYTHON}", lambda_.RuntimeFamily.PYTHON)
# Lambda gives processor time in proportion to memory, and imports are most of a cold start.
MEMORY_MB = 1_024
# That, and what the process that reads a file may take. It also brings a whole processor.
LARGE_MEMORY_MB = 2_048
# Aurora wakes in about 15 seconds. A function waits for that as long as it can while leaving time
# for its work, but no longer than a worker can for each job of a batch.
WORK_SECONDS, WAKE_SECONDS = 4, 40

# What Lambda itself does, as the function's role, to join a VPC.
JOIN_VPC = [
    "ec2:AssignPrivateIpAddresses",
    "ec2:CreateNetworkInterface",
    "ec2:DeleteNetworkInterface",
    "ec2:DescribeNetworkInterfaces",
    "ec2:DescribeSubnets",
    "ec2:UnassignPrivateIpAddresses",
]


@dataclass(frozen=True, slots=True)
class Backing:
    """Everything that a function might be given. Only some profiles have a network or a graph."""

    postgres: Postgres
    configuration: Configuration
    bedrock: Bedrock
    queues: Queues
    events: Events
    network: Network | None
    graph: Graph | None
    emulated: bool


class Bundle(Construct):
    """What all functions share. One log group lets one query follow a correlation id."""

    def __init__(self, scope: Construct, id: str, layer: Path) -> None:
        super().__init__(scope, id)
        self.code = lambda_.Code.from_asset(str(ROOT / "functions"), exclude=["__pycache__"])
        self.layer = lambda_.LayerVersion(
            self,
            "Layer",
            code=lambda_.Code.from_asset(str(layer)),
            compatible_runtimes=[RUNTIME],
            compatible_architectures=[lambda_.Architecture.ARM_64],
        )
        self.logs = logs.LogGroup(
            self,
            "Logs",
            retention=logs.RetentionDays.ONE_MONTH,
            removal_policy=RemovalPolicy.DESTROY,
        )


class Function(Construct):
    """Starts with the database alone. Each `use_` adds a grant and its wiring, until `create`."""

    def __init__(self, scope: Construct, id: str, bundle: Bundle, backing: Backing) -> None:
        super().__init__(scope, id)
        self._bundle, self._backing = bundle, backing
        self._memory_mb = MEMORY_MB
        self._groups: list[ec2.ISecurityGroup] = []
        self.role = iam.Role(self, "Role", assumed_by=iam.ServicePrincipal("lambda.amazonaws.com"))
        postgres = backing.postgres
        self.wiring: dict[str, Any] = {
            "settings_parameter": backing.configuration.settings.parameter_name,
            "database_port": str(postgres.port),
            "database_name": postgres.name,
            "database_tls": postgres.tls,
        }
        if isinstance(postgres.login, IamUser):
            self._sign_in_as(postgres.login)
        else:
            self._use_secret("database_secret", postgres.login)
        self.allow(["logs:CreateLogStream", "logs:PutLogEvents"], bundle.logs.log_group_arn)
        if backing.network:
            self.allow(JOIN_VPC, "*")
        excuse_wildcard(self.role, "*", "X-Ray, and Lambda's joining of a VPC, take no resource.")

    def allow(self, actions: Sequence[str], *resources: str) -> None:
        self.role.add_to_policy(iam.PolicyStatement(actions=actions, resources=list(resources)))

    def use_writer(self) -> None:
        self.wiring["database_host"] = self._backing.postgres.writer_host
        if network := self._backing.network:
            self._groups.append(network.migration)

    def use_services(self, needs: Collection[Need]) -> None:
        """The settings and the database, as every function that serves has them, and `needs`."""
        backing = self._backing
        self.wiring["database_host"] = backing.postgres.host
        self.allow(["ssm:GetParameter"], backing.configuration.settings.parameter_arn)
        if backing.network:
            self._groups.append(backing.network.functions)
        if Need.SETTINGS in needs:
            self.allow(["ssm:PutParameter"], backing.configuration.settings.parameter_arn)
        if Need.MEMORY in needs:
            self._memory_mb = LARGE_MEMORY_MB
        if Need.QUEUES in needs:
            self._use_queues()
        if Need.MODELS in needs:
            backing.bedrock.grant_own_models(self.role)
        if Need.MODELS in needs or Need.SERVERS in needs:
            self.use_provider_keys()
            if backing.network:
                self._groups.append(backing.network.model_clients)
        # A function that only requests the jobs must still know that there is work for them.
        self.wiring["event_bus"] = backing.events.bus.event_bus_name
        if Need.EVENTS in needs:
            backing.events.grant_publishing(self.role)
        if backing.graph:
            self.wiring["graph_endpoint"] = backing.graph.endpoint
            if Need.GRAPH in needs:
                backing.graph.grant_reading(self.role)
                self._groups.append(backing.graph.clients)

    def use_provider_keys(self) -> None:
        self._use_secret("provider_secret", arn_of(self._backing.configuration.provider_secret))

    def use_operator_key(self) -> None:
        self._use_secret("operator_secret", arn_of(self._backing.configuration.operator_secret))

    def use_tool_functions(self, prefix: str) -> None:
        every_tool = Stack.of(self).format_arn(
            service="lambda",
            resource="function",
            resource_name=f"{prefix}*",
            arn_format=ArnFormat.COLON_RESOURCE_NAME,
        )
        self.wiring["tool_function_prefix"] = prefix
        self.allow(["lambda:InvokeFunction"], every_tool)
        excuse_wildcard(
            self.role, every_tool, "Only tools have this prefix, and a list would outgrow a policy."
        )

    def use_locks(self) -> None:
        table = self._backing.queues.locks
        self.wiring["lock_table"] = table.table_name
        self.allow(["dynamodb:PutItem", "dynamodb:DeleteItem"], table.table_arn)

    def _use_secret(self, field: str, arn: str) -> None:
        if field not in self.wiring:
            self.wiring[field] = arn
            self.allow(["secretsmanager:GetSecretValue"], arn)

    def _sign_in_as(self, user: IamUser) -> None:
        self.wiring["database_user"] = user.name
        arn = Stack.of(self).format_arn(
            service="rds-db",
            resource="dbuser",
            resource_name=f"{user.cluster_resource_id}/{user.name}",
            arn_format=ArnFormat.COLON_RESOURCE_NAME,
        )
        self.allow(["rds-db:connect"], arn)

    def _use_queues(self) -> None:
        queues = self._backing.queues
        self.wiring["queues"] = {name: queue.queue_url for name, queue in queues.live.items()}
        # On AWS the first covers a batch too. MiniStack asks for the second.
        send = ["sqs:SendMessage", *(["sqs:SendMessageBatch"] if self._backing.emulated else ())]
        self.allow(send, *(queue.queue_arn for queue in queues.live.values()))
        if queues.activity:
            self.wiring["activity_table"] = queues.activity.table_name
            self.allow(["dynamodb:UpdateItem"], queues.activity.table_arn)

    def create(
        self,
        handler: str,
        *,
        seconds: int,
        name: str | None = None,
        recursive_loop: lambda_.RecursiveLoop | None = None,
    ) -> lambda_.Function:
        network = self._backing.network
        if self._backing.postgres.pauses:
            self.wiring["database_wake_seconds"] = min(seconds - WORK_SECONDS, WAKE_SECONDS)
        wiring = Wiring(**self.wiring).model_dump(exclude_unset=True)
        function = lambda_.Function(
            self,
            "Function",
            function_name=name,
            handler=handler,
            code=self._bundle.code,
            layers=[self._bundle.layer],
            runtime=RUNTIME,
            architecture=lambda_.Architecture.ARM_64,
            memory_size=self._memory_mb,
            timeout=Duration.seconds(seconds),
            role=self.role,
            log_group=self._bundle.logs,
            tracing=lambda_.Tracing.ACTIVE,
            recursive_loop=recursive_loop,
            vpc=network.vpc if network else None,
            vpc_subnets=network.function_subnets if network else None,
            security_groups=self._groups or None,
            environment={
                VARIABLE: Stack.of(self).to_json_string(wiring),
                "POWERTOOLS_SERVICE_NAME": SERVICE,
                "POWERTOOLS_METRICS_NAMESPACE": NAMESPACE,
            },
        )
        excuse(function, "L1", "The layer's wheels and bytecode are built for this one version.")
        return function


def deploy_after(function: lambda_.Function, *earlier: Construct) -> None:
    """Hold back only the code, so that the function's role is made in the meantime."""
    assert function.node.default_child
    function.node.default_child.node.add_dependency(*earlier)
