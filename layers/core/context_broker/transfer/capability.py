"""What import and export offer."""

from context_broker.core.capability import Capability

CAPABILITY = Capability(
    tools=[
        "transfer.tools:export_records",
        "transfer.tools:import_records",
        "transfer.history_tools:import_messages",
        "transfer.history_tools:import_fact",
        "transfer.projects:project_claim",
        "transfer.briefing.tool:conv_briefing",
    ],
    erasers=["transfer.projects:erase"],
)
