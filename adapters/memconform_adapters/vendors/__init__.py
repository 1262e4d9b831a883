"""Adapters for real stores. Each module imports its vendor's library, so none is imported here."""

import os

# Vendors read these when they are imported, which is after this package is. A run contacts only its target.
os.environ.update(
    AGNO_TELEMETRY="false",
    ANONYMIZED_TELEMETRY="False",
    CREWAI_DISABLE_TELEMETRY="true",
    CREWAI_TRACING_ENABLED="false",
    DO_NOT_TRACK="1",
    GRAPHITI_TELEMETRY_ENABLED="false",
    LANGSMITH_TRACING="false",
    MEM0_TELEMETRY="False",
    OPENAI_AGENTS_DISABLE_TRACING="1",
    OTEL_SDK_DISABLED="true",
    TELEMETRY_DISABLED="1",
)
