"""The function behind the OpenAI-compatible routes, and how API Gateway calls it."""

from aws_cdk import Aws, Duration
from aws_cdk import aws_apigateway as apigateway
from aws_cdk import aws_lambda as lambda_
from constructs import Construct

from context_broker.imperator.tools import NEEDS
from infra.api import API_SECONDS, serving_function
from infra.functions import Backing, Bundle

# API Gateway streams for 15 minutes at most, and the function ends first.
STREAM_SECONDS, GATEWAY_SECONDS = 840, 900

# AWS publishes the Lambda Web Adapter from this account, in each commercial region.
ADAPTER = f"arn:aws:lambda:{Aws.REGION}:753240598075:layer:LambdaAdapterLayerArm64:25"
ADAPTER_ENVIRONMENT = {
    "AWS_LAMBDA_EXEC_WRAPPER": "/opt/bootstrap",
    "AWS_LWA_INVOKE_MODE": "response_stream",
    "AWS_LWA_PORT": "8080",
    # The default is a request, which would fetch the settings and count as a chat.
    "AWS_LWA_READINESS_CHECK_PROTOCOL": "tcp",
}


class Chat(Construct):
    """It runs the Imperator's tools itself in every topology, so it has their grants."""

    def __init__(
        self, scope: Construct, id: str, bundle: Bundle, backing: Backing, *, streams: bool
    ) -> None:
        super().__init__(scope, id)
        chat = serving_function(self, "Chat", bundle, backing)
        chat.use_operator_key()
        chat.use_services(NEEDS)
        backing.bedrock.grant_proxied_models(chat.role)
        if not streams:
            self.function = chat.create("chat.handler", seconds=API_SECONDS)
            self.integration = apigateway.LambdaIntegration(self.function, allow_test_invoke=False)
            return
        # Lambda's own Python runtime cannot stream.
        self.function = chat.create("chat.sh", seconds=STREAM_SECONDS)
        self.function.add_layers(
            lambda_.LayerVersion.from_layer_version_arn(self, "Adapter", ADAPTER)
        )
        for name, value in ADAPTER_ENVIRONMENT.items():
            self.function.add_environment(name, value)
        self.integration = apigateway.LambdaIntegration(
            self.function,
            allow_test_invoke=False,
            response_transfer_mode=apigateway.ResponseTransferMode.STREAM,
            timeout=Duration.seconds(GATEWAY_SECONDS),
        )
