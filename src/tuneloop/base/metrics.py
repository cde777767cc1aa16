"""What one server has counted since it started. No label holds a name or anything else that a caller chose."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, disable_created_metrics

disable_created_metrics()  # type: ignore[no-untyped-call]
REGISTRY = CollectorRegistry()
ProcessCollector(registry=REGISTRY)

_SECONDS = (0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 30, 120)

requests = Counter("tuneloop_requests", "Requests answered.", ["route", "status"], registry=REGISTRY)
request_seconds = Histogram(
    "tuneloop_request_seconds", "Time to a reply's last byte.", ["route"], buckets=_SECONDS, registry=REGISTRY
)
in_flight = Gauge("tuneloop_requests_in_flight", "Requests being answered.", registry=REGISTRY)
calls_saved = Counter("tuneloop_calls_saved", "Calls that the gateway saved as samples.", registry=REGISTRY)
calls_not_saved = Counter(
    "tuneloop_calls_not_saved", "Calls that were meant to be saved and were not.", ["reason"], registry=REGISTRY
)
spool_damaged = Counter("tuneloop_spool_damaged", "Torn or damaged records passed over.", registry=REGISTRY)
takeover_calls = Counter(
    "tuneloop_takeover_calls", "Calls to a takeover: kept, or why they were passed on.", ["route"], registry=REGISTRY
)
weights_not_deleted = Counter(
    "tuneloop_weights_not_deleted", "Tries to delete unused weights that failed.", registry=REGISTRY
)
