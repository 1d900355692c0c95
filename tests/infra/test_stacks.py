import json
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from aws_cdk import Stack
from aws_cdk import aws_iam as iam

from context_broker.core.capability import Capability, Catalog
from context_broker.db import migrations
from context_broker.jobs.kinds import QUEUES
from context_broker.runtime.catalog import CATALOG
from context_broker.runtime.settings import Tuning
from infra import migration
from infra.layer import ROOT
from tests.infra.templates import (
    default_route,
    groups,
    may_connect,
    of_type,
    prerequisites,
    spelled,
    wiring,
)
from tests.infra.variants import CONTEXTS, EMULATOR, IN_A_VPC, findings, new_app, synthesised


def only(deployment, kind):
    [properties] = of_type(deployment.whole, kind).values()
    return properties


@pytest.mark.parametrize("variant", CONTEXTS)
def test_it_synthesises_with_no_finding_from_cdk_nag(variant):
    assert synthesised(variant).findings == []


def test_cdk_nag_still_reports_a_wildcard_that_has_no_excuse(tmp_path):
    app = new_app(tmp_path, EMULATOR | {"topology": "single"})
    [stack] = [child for child in app.node.children if isinstance(child, Stack)]
    role = stack.node.find_child("Serving").node.find_child("Api").role
    role.add_to_policy(iam.PolicyStatement(actions=["s3:GetObject"], resources=["arn:aws:s3:::*"]))
    with suppress(RuntimeError):
        app.synth()
    assert "IAM5[Resource::arn:aws:s3:::*]" in json.dumps(findings(tmp_path))


def test_every_profile_and_option_passes_cfn_lint(tmp_path):
    """With one tool of each kind, since linting is slow and like tools differ only in name."""
    kinds = {tool.needs: tool for tool in CATALOG.tools.values()}
    catalog = Catalog(Capability([*kinds.values()], CATALOG.jobs))
    templates = []
    for variant in ("production", "lean", "starter", "own-vpc-and-domain", "emulator"):
        (folder := tmp_path / variant).mkdir()
        stacks = new_app(folder, CONTEXTS[variant], catalog).synth().stacks
        templates += [stack.template_full_path for stack in stacks]
    # W3005 is a DependsOn that a reference already implies, and CDK writes those itself.
    command = [Path(sys.executable).with_name("cfn-lint"), "--ignore-checks", "W3005", "--"]
    lint = subprocess.run([*command, *templates], capture_output=True, text=True)
    # The emulator's profile alone grants this, which is no action on AWS.
    known = re.compile(r"W3037 'sendmessagebatch' .*\n.*/emulator/.*")
    assert (known.sub("", lint.stdout) + lint.stderr).strip() == ""


def test_sixty_tools_fit_within_the_limits_of_a_stack_and_of_iam():
    deployment = synthesised("grown")
    template = deployment.stacks["ContextBroker"]
    assert len(template["Resources"]) < 400
    assert len(json.dumps(template, indent=1)) < 1_000_000
    for policy in of_type(template, "IAM::Policy").values():
        assert len(json.dumps(policy["PolicyDocument"])) < 10_240


@pytest.mark.parametrize("variant", CONTEXTS)
def test_the_topology_decides_whether_each_tool_has_a_function(variant):
    deployment = synthesised(variant)
    single = variant in ("lean", "starter") or variant.endswith("single")
    tools = set() if single else set(deployment.catalog.tools)
    workers = {f"worker:{queue}" for queue in QUEUES}
    assert deployment.functions.keys() == {"api", "chat", "sweep", "migrate", *workers, *tools}
    prefix = wiring(deployment.whole, deployment.functions["api"]).get("tool_function_prefix")
    for tool in tools:
        assert deployment.properties(tool)["FunctionName"] == prefix + tool
    for name in deployment.functions:
        file = deployment.properties(name)["Handler"].replace(".handler", ".py")
        assert (ROOT / "functions" / file).exists()


@pytest.mark.parametrize("variant", IN_A_VPC)
def test_aurora_is_private_encrypted_backed_up_and_kept(variant):
    deployment = synthesised(variant)
    cluster = only(deployment, "RDS::DBCluster")
    assert cluster["StorageEncrypted"] and cluster["DeletionProtection"]
    assert cluster["BackupRetentionPeriod"] >= 7
    for instance in of_type(deployment.whole, "RDS::DBInstance").values():
        assert instance["PubliclyAccessible"] is False
    for subnet in only(deployment, "RDS::DBSubnetGroup")["SubnetIds"]:
        assert default_route(deployment.whole, subnet) is None
    [data] = (deployment.stacks[name] for name in deployment.protected)
    for kind in ("RDS::DBCluster", "SecretsManager::Secret"):
        [id] = of_type(data, kind)
        assert data["Resources"][id]["DeletionPolicy"] == "Retain"
        assert data["Resources"][id]["UpdateReplacePolicy"] == "Retain"


def test_production_has_neptune_serverless_behind_iam():
    neptune = only(synthesised("production"), "Neptune::DBCluster")
    assert neptune["IamAuthEnabled"] and neptune["StorageEncrypted"]
    assert neptune["ServerlessScalingConfiguration"]["MinCapacity"] == 1


def test_lean_has_nothing_that_keeps_aurora_awake():
    lean = synthesised("lean")
    scaling = only(lean, "RDS::DBCluster")["ServerlessV2ScalingConfiguration"]
    assert (scaling["MinCapacity"], scaling["SecondsUntilAutoPause"]) == (0, 300)
    assert not of_type(lean.whole, "RDS::DBProxy") and not of_type(lean.whole, "Neptune::DBCluster")
    for name in ("sweep", "migrate", "api", "chat"):
        assert "database_wake_seconds" in wiring(lean.whole, lean.functions[name])


def test_starter_has_an_express_cluster_and_nothing_that_is_billed_by_the_hour():
    starter = synthesised("starter")
    kinds = {each["Type"].split("::")[1] for each in starter.whole["Resources"].values()}
    assert kinds >= {"SQS", "DynamoDB", "Lambda"} and not kinds & {"EC2", "Neptune"}
    [(id, cluster)] = of_type(starter.whole, "RDS::DBCluster").items()
    assert cluster["WithExpressConfiguration"] and cluster["DeletionProtection"]
    assert cluster["ServerlessV2ScalingConfiguration"]["MinCapacity"] == 0
    assert starter.whole["Resources"][id]["DeletionPolicy"] == "Retain"
    assert not [name for name in starter.functions if "VpcConfig" in starter.properties(name)]
    # The inputs of the estimate in docs/aws-costs.md.
    billed = ("SecretsManager::Secret", "CloudWatch::Alarm", "CloudWatch::Dashboard")
    assert [len(of_type(starter.whole, kind)) for kind in billed] == [2, 9, 0]


@pytest.mark.parametrize("variant", ["production", "lean", "starter"])
def test_every_function_verifies_the_databases_certificate(variant):
    deployment = synthesised(variant)
    for id in deployment.functions.values():
        assert wiring(deployment.whole, id)["database_tls"] == "verify-full"


@pytest.mark.parametrize("variant", ["lean", "lean-per-tool", "starter"])
def test_each_function_waits_longer_than_aurora_takes_to_wake_and_less_than_its_time(variant):
    deployment = synthesised(variant)
    for name, id in deployment.functions.items():
        waits = wiring(deployment.whole, id)["database_wake_seconds"]
        assert 20 <= waits < deployment.properties(name)["Timeout"], name


def test_going_from_lean_to_production_keeps_the_cluster_and_every_export():
    lean, production = (synthesised(v).stacks["ContextBrokerData"] for v in ("lean", "production"))
    assert lean["Outputs"].keys() <= production["Outputs"].keys()
    for kind in ("RDS::DBCluster", "RDS::DBInstance", "EC2::Subnet", "SecretsManager::Secret"):
        assert of_type(lean, kind).keys() <= of_type(production, kind).keys()
    assert of_type(lean, "EC2::Subnet") == of_type(production, "EC2::Subnet")


def test_leans_functions_still_reach_aurora_once_the_data_stack_is_productions():
    lean, production = synthesised("lean"), synthesised("production")
    aurora = groups(only(production, "RDS::DBCluster"))
    for name in lean.functions:
        assert may_connect(production.whole, groups(lean.properties(name)), aurora, 5432), name


@pytest.mark.parametrize("variant", CONTEXTS)
def test_migrations_run_as_new_code_and_before_any_other_new_code(variant):
    deployment = synthesised(variant)
    [migrated] = of_type(deployment.whole, "Custom::Schema")
    assert deployment.functions["migrate"] in prerequisites(deployment.whole, migrated)
    for name, id in deployment.functions.items():
        assert (migrated in prerequisites(deployment.whole, id)) == (name != "migrate")


def test_a_new_migration_makes_the_deploy_migrate_again(monkeypatch):
    deployed = only(synthesised("lean"), "Custom::Schema")["Migrations"]
    assert migration.fingerprint() == deployed
    more = [*migrations.shipped(), migrations.Migration("9999_next.sql", "SELECT 1")]
    monkeypatch.setattr(migrations, "shipped", lambda: more)
    assert migration.fingerprint() != deployed


def test_a_tool_exists_before_the_api_lists_it_and_times_out_before_the_api_does():
    deployment = synthesised("production")
    earlier = prerequisites(deployment.whole, deployment.functions["api"])
    api_seconds = deployment.properties("api")["Timeout"]
    for tool in deployment.catalog.tools:
        assert deployment.functions[tool] in earlier
        assert deployment.properties(tool)["Timeout"] < api_seconds < 29


@pytest.mark.parametrize("variant", ["production", "lean"])
def test_workers_are_bounded_and_their_failures_end_in_a_watched_queue(variant):
    deployment = synthesised(variant)
    queues = {f"<{id}>": each for id, each in of_type(deployment.whole, "SQS::Queue").items()}
    watched = {
        (alarm["MetricName"], spelled(alarm["Dimensions"][0]["Value"])): alarm["Threshold"]
        for alarm in of_type(deployment.whole, "CloudWatch::Alarm").values()
    }
    for source in of_type(deployment.whole, "Lambda::EventSourceMapping").values():
        worker = deployment.whole["Resources"][source["FunctionName"]["Ref"]]["Properties"]
        queue = spelled(source["EventSourceArn"])
        assert source["FunctionResponseTypes"] == ["ReportBatchItemFailures"]
        assert source["BatchSize"] <= 5 and source["ScalingConfig"]["MaximumConcurrency"] <= 10
        assert worker["RecursiveLoop"] == "Allow"
        assert worker["Timeout"] < Tuning().job_lock_ttl_seconds
        oldest = watched["ApproximateAgeOfOldestMessage", queue]
        assert 6 * worker["Timeout"] <= queues[queue]["VisibilityTimeout"] < oldest
        dead = spelled(queues[queue]["RedrivePolicy"]["deadLetterTargetArn"])
        assert watched.keys() >= {
            ("ApproximateNumberOfMessagesVisible", dead),
            ("Errors", spelled(source["FunctionName"])),
        }
    assert only(deployment, "Events::Rule")["ScheduleExpression"] == "rate(1 minute)"


def test_alarms_can_reach_the_given_address():
    deployment = synthesised("own-vpc-and-domain")
    subscription = only(deployment, "SNS::Subscription")
    assert subscription["Endpoint"] == "ops@example.com"
    for alarm in of_type(deployment.whole, "CloudWatch::Alarm").values():
        assert alarm["AlarmActions"] == [subscription["TopicArn"]]
    statements = only(deployment, "SNS::TopicPolicy")["PolicyDocument"]["Statement"]
    allowed = [each["Principal"] for each in statements if each["Effect"] == "Allow"]
    assert allowed == [{"Service": "cloudwatch.amazonaws.com"}]


def test_the_gateway_is_regional_throttled_and_logs_no_bodies():
    deployment = synthesised("production")
    assert only(deployment, "ApiGateway::RestApi")["EndpointConfiguration"]["Types"] == ["REGIONAL"]
    stage = only(deployment, "ApiGateway::Stage")
    [settings] = stage["MethodSettings"]
    assert stage["AccessLogSetting"] and settings["ThrottlingRateLimit"] == 200
    assert not settings["DataTraceEnabled"]
    outputs = deployment.stacks["ContextBroker"]["Outputs"]
    assert spelled(outputs["McpUrl"]["Value"]) == spelled(outputs["Url"]["Value"]) + "mcp"
    assert spelled(outputs["Url"]["Value"]).endswith("/")


def test_an_api_function_that_gives_no_answer_is_a_503_with_retry_after():
    responses = of_type(synthesised("production").whole, "ApiGateway::GatewayResponse").values()
    [fallback] = (each for each in responses if each["ResponseType"] == "DEFAULT_5XX")
    assert fallback["StatusCode"] == "503"
    assert fallback["ResponseParameters"] == {"gatewayresponse.header.Retry-After": "'5'"}


def test_an_existing_vpc_and_a_domain_are_used_as_given():
    deployment = synthesised("own-vpc-and-domain")
    assert not of_type(deployment.whole, "EC2::VPC") and not of_type(deployment.whole, "EC2::Route")
    subnets = CONTEXTS["own-vpc-and-domain"]["subnet_ids"].split(",")
    assert deployment.properties("api")["VpcConfig"]["SubnetIds"] == subnets
    assert deployment.stacks["Memory"]["Outputs"]["Url"]["Value"] == "https://memory.example.com/"
    assert only(deployment, "Route53::RecordSet")["Name"] == "memory.example.com"


def test_a_release_gives_cloudformation_no_reason_to_overwrite_keys_or_settings():
    """Do not update these values: a deploy would reset what operators have stored."""
    resources = synthesised("production").whole["Resources"]
    assert resources["ConfigurationProviderSecret87F48E21"]["Properties"] == {"SecretString": "{}"}
    assert resources["ConfigurationOperatorSecret5FAC849D"]["Properties"] == {
        "GenerateSecretString": {"ExcludePunctuation": True, "PasswordLength": 48}
    }
    assert resources["ConfigurationSettingsB64CF9FA"]["Properties"] == {
        "Tier": "Intelligent-Tiering",
        "Type": "String",
        "Value": "embeddings:\n  provider: api\n  model: text-embedding-3-small\n",
    }


def test_the_emulator_gets_the_application_stack_alone():
    deployment = synthesised("emulator")
    assert list(deployment.stacks) == ["ContextBroker"]
    told = wiring(deployment.whole, deployment.functions["api"])
    assert (told["database_host"], told["database_tls"]) == ("127.0.0.1", "disable")
    secret = deployment.whole["Resources"][told["database_secret"].strip("<>")]["Properties"]
    assert json.loads(secret["GenerateSecretString"]["SecretStringTemplate"]) == {"username": "ana"}
    real = synthesised("production").stacks["ContextBroker"]["Resources"]
    left_out = {real[id]["Type"] for id in real.keys() - deployment.whole["Resources"].keys()}
    # A deployment's logical id holds a hash.
    assert left_out <= {"AWS::ApiGateway::Deployment"}
