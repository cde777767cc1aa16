"""The request parameters that only steer how a paid model works, and leave the shape of its answer alone.

A takeover's version ignores them. Its audits compare it with what the paid model answers under them.
"""

from typing import Any

from tuneloop.providers.formats.parameters import INCLUDE_LOGPROBS

_STEERING = {
    # How hard it thinks, in OpenAI's and Anthropic's words and those of providers that copy their APIs.
    *("reasoning", "reasoning_effort", "reasoning_format", "include_reasoning", "verbosity"),
    *("thinking", "think", "enable_thinking", "thinking_budget", "chat_template_kwargs"),
    # What it does with a prompt that is too long, or with built-in tools. A version answers neither.
    *("truncation", "context_management", "transforms", "max_tool_calls"),
    # Where it runs, and who is billed.
    *("provider", "fallbacks", "fallback_credit_token", "billing_policy", "access_programs", "storage_routing"),
    *("user_profile_id", "workspace_id", "server_timeout_minutes", "keep_alive", "diagnostics"),
}
# These also hold the answer's format.
_STEERING_INSIDE = {"text": {"verbosity"}, "output_config": {"effort", "task_budget"}}


def without_steering(body: dict[str, Any]) -> dict[str, Any]:
    """A copy of a request in any of the three APIs. An empty list or object asks for nothing, and is left out too."""
    kept = {name: value for name, value in body.items() if name not in _STEERING and value not in ([], {})}
    for name, inner_names in _STEERING_INSIDE.items():
        if isinstance(options := kept.get(name), dict):
            kept[name] = {inner: value for inner, value in options.items() if inner not in inner_names}
    if isinstance(include := kept.get("include"), list):  # The others add to reasoning or to built-in tools' output.
        kept["include"] = [one for one in include if one == INCLUDE_LOGPROBS]
    return kept
