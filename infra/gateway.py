"""API Gateway in front of the API and chat functions, on its own address or the user's domain."""

import json

from aws_cdk import Aws, CfnOutput, Duration, RemovalPolicy, Stack
from aws_cdk import aws_apigateway as apigateway
from aws_cdk import aws_certificatemanager as acm
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_logs as logs
from aws_cdk import aws_route53 as route53
from constructs import Construct

from context_broker.api.protected_resource import METADATA_PATH, OAUTH_MCP_PATH
from infra.nag import excuse
from infra.options import Options

STAGE = "live"

# No header, query or body, since those carry keys and what people said.
ACCESS_LOG = {
    "request_id": "$context.requestId",
    "time": "$context.requestTime",
    "ip": "$context.identity.sourceIp",
    "method": "$context.httpMethod",
    "path": "$context.path",
    "status": "$context.status",
    "bytes": "$context.responseLength",
    "latency_ms": "$context.responseLatency",
    "error": "$context.error.responseType",
}

# In the shape of the application's own errors.
THROTTLED = {"error": {"type": "throttled", "message": "Too many requests. Try again shortly."}}
UNAVAILABLE = {
    "error": {
        "type": "unavailable",
        "message": "The broker did not answer, and a write may have taken effect. Retry in 5 s.",
    }
}
# A chat client compacts its history on this code, or on these first words.
TOO_LARGE = {
    "type": "error",
    "error": {
        "type": "too_large",
        "code": "context_length_exceeded",
        "message": "prompt is too long: it exceeds the context window, which on AWS holds a "
        "request of 6 MB. Compact the conversation, or send smaller batches.",
    },
}
UNAUTHENTICATED = {
    "error": {
        "type": "unauthenticated",
        "message": "The token is missing or not valid. Sign in, or send it to /mcp to learn why.",
    }
}

EXCUSES = {
    "APIG2": "The application validates each request against its tool's model.",
    "APIG3": "A web ACL has a monthly price and rules that suit one site; the stage is throttled.",
    "APIG4": "The application checks a key on each request, and knows its tenant and role.",
    "COG4": "Callers are agents with keys, not users of a Cognito pool.",
    "IAM4[Policy::arn:<AWS::Partition>:iam::aws:policy/service-role/"
    "AmazonAPIGatewayPushToCloudWatchLogs]": "API Gateway requires this policy to write logs.",
}


class Gateway(Construct):
    """All but chat goes by proxy, so that a new tool or path changes nothing here."""

    def __init__(
        self,
        scope: Construct,
        id: str,
        handler: lambda_.IFunction,
        chat: apigateway.Integration,
        options: Options,
    ) -> None:
        super().__init__(scope, id)
        access_logs = logs.LogGroup(
            self,
            "AccessLogs",
            retention=logs.RetentionDays.ONE_MONTH,
            removal_policy=RemovalPolicy.DESTROY,
        )
        self.api = apigateway.LambdaRestApi(
            self,
            "Api",
            handler=handler,
            proxy=False,
            rest_api_name=options.name,
            endpoint_types=[apigateway.EndpointType.REGIONAL],
            integration_options=apigateway.LambdaIntegrationOptions(allow_test_invoke=False),
            disable_execute_api_endpoint=options.domain_name is not None,
            # Logging needs this role. A region has one for all its APIs, so it outlives the stack.
            cloud_watch_role=True,
            cloud_watch_role_removal_policy=RemovalPolicy.RETAIN,
            deploy_options=apigateway.StageOptions(
                stage_name=STAGE,
                throttling_rate_limit=options.rate_limit,
                throttling_burst_limit=2 * options.rate_limit,
                access_log_destination=apigateway.LogGroupLogDestination(access_logs),
                access_log_format=apigateway.AccessLogFormat.custom(json.dumps(ACCESS_LOG)),
                logging_level=apigateway.MethodLoggingLevel.ERROR,
                tracing_enabled=True,
            ),
        )
        self._add_routes(chat)
        self._add_sign_in(handler, options.domain_name)
        self.api.add_gateway_response(
            "Throttled",
            type=apigateway.ResponseType.THROTTLED,
            response_headers={"Retry-After": "'1'"},
            templates={"application/json": json.dumps(THROTTLED)},
        )
        self.api.add_gateway_response(
            "TooLarge",
            type=apigateway.ResponseType.REQUEST_TOO_LARGE,
            templates={"application/json": json.dumps(TOO_LARGE)},
        )
        # For when a function times out, crashes or is throttled. A response that one returns goes
        # through a proxy integration as it is, whatever its status.
        self.api.add_gateway_response(
            "Unavailable",
            type=apigateway.ResponseType.DEFAULT_5_XX,
            status_code="503",
            response_headers={"Retry-After": "'5'"},
            templates={"application/json": json.dumps(UNAVAILABLE)},
        )
        # CDK's own output would name an address that a custom domain turns off.
        self.api.node.try_remove_child("Endpoint")
        for rule, reason in EXCUSES.items():
            excuse(self.api, rule, reason)

        self.url = self.api.url
        if options.domain_name and options.certificate_arn:
            self._add_domain(options.domain_name, options.certificate_arn, options.hosted_zone_id)
            self.url = f"https://{options.domain_name}/"

    def _add_routes(self, chat: apigateway.Integration) -> None:
        """The listing asks the provider, which the API function may have no route to."""
        self.api.root.add_proxy()
        v1 = self.api.root.add_resource("v1")
        v1.add_proxy()
        v1.add_resource("chat").add_resource("completions").add_method("POST", chat)
        models = v1.add_resource("models")
        for resource in (models, models.add_resource("{name+}")):
            resource.add_method("GET", chat)
        self.api.root.add_resource("memory").add_resource("{proxy+}").add_method("ANY", chat)

    def _add_sign_in(self, handler: lambda_.IFunction, domain_name: str | None) -> None:
        """The gateway renames a function's WWW-Authenticate, and keeps only one of its own making.

        That takes an authorizer, and so a second invocation. /mcp, which keys use, is spared it.
        """
        authorizer = apigateway.TokenAuthorizer(
            self, "Authorizer", handler=handler, results_cache_ttl=Duration.seconds(0)
        )
        self.api.root.resource_for_path(OAUTH_MCP_PATH).add_method("ANY", authorizer=authorizer)
        # Spelt out, since `api.url` refers to the stage, which waits for these responses.
        own = f"{self.api.rest_api_id}.execute-api.{Aws.REGION}.{Aws.URL_SUFFIX}/{STAGE}"
        metadata = f"https://{domain_name or own}{METADATA_PATH}{OAUTH_MCP_PATH}"
        for id, kind, error in (
            ("NoToken", apigateway.ResponseType.UNAUTHORIZED, ""),
            ("BadToken", apigateway.ResponseType.ACCESS_DENIED, ', error="invalid_token"'),
        ):
            challenge = f'Bearer resource_metadata="{metadata}"{error}'
            self.api.add_gateway_response(
                id,
                type=kind,
                status_code="401",
                response_headers={"WWW-Authenticate": f"'{challenge}'"},
                templates={"application/json": json.dumps(UNAUTHENTICATED)},
            )

    def _add_domain(self, name: str, certificate_arn: str, zone_id: str | None) -> None:
        domain = self.api.add_domain_name(
            "Domain",
            domain_name=name,
            certificate=acm.Certificate.from_certificate_arn(self, "Certificate", certificate_arn),
            endpoint_type=apigateway.EndpointType.REGIONAL,
            security_policy=apigateway.SecurityPolicy.TLS_1_2,
        )
        CfnOutput(Stack.of(self), "DomainTarget", value=domain.domain_name_alias_domain_name)
        if zone_id:
            route53.CfnRecordSet(
                self,
                "Alias",
                hosted_zone_id=zone_id,
                name=name,
                type="A",
                alias_target=route53.CfnRecordSet.AliasTargetProperty(
                    dns_name=domain.domain_name_alias_domain_name,
                    hosted_zone_id=domain.domain_name_alias_hosted_zone_id,
                ),
            )
