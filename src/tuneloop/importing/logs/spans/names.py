"""The attributes that say whose call a span is. Each list is in order of preference."""

JOB = (
    "gen_ai.prompt.name",
    "traceloop.prompt.key",
    "ai.telemetry.functionId",
    "gen_ai.agent.name",
    "agent.name",
    "traceloop.entity.name",
    "gen_ai.workflow.name",
    "traceloop.workflow.name",
)
CONVERSATION = ("gen_ai.conversation.id", "session.id", "ai.telemetry.metadata.sessionId")
# Vercel's SDK and OpenLLMetry put a prefix before an app's own attributes.
PIPELINE = tuple(
    f"{prefix}tuneloop.pipeline" for prefix in ("", "ai.telemetry.metadata.", "traceloop.association.properties.")
)
# A span that has none of a list takes its nearest ancestor's, or else its resource's.
INHERITED = (JOB, CONVERSATION, PIPELINE)
