"""A pipeline's template, and what has changed in its prompt."""

from collections.abc import Sequence

from rich.text import Text

from tuneloop.cli.api import Json
from tuneloop.cli.output import Output, styled
from tuneloop.cli.views import formats


def show(output: Output, report: Json) -> None:
    for number, variant in enumerate(report["variants"], 1):
        output.heading(f"Variant {number}, in {variant['recent_share']:.0%} of recent calls")
        output.fields(_parts(variant) | _figures(variant))
    if not report["variants"]:
        output.say("There is no template yet. It is inferred once there are a few samples with different prompts.")
    elif report["recent_misfit_share"]:
        output.say(f"\n{report['recent_misfit_share']:.0%} of recent calls fit no variant.")
    show_differences(output, report["differences"])


def show_differences(output: Output, differences: Sequence[Json]) -> None:
    if differences:
        output.heading("What has changed in the prompt")
        output.table(("in", "was", "is now"), [(one["part"], one["was"], one["now"]) for one in differences])


def _parts(variant: Json) -> Json:
    known = {
        part["part"]: Text.assemble(
            *(styled(one["text"], "bold cyan" if one["slot"] else "") for one in part["pieces"])
        )
        for part in variant["parts"]
    }
    return known | dict.fromkeys(variant["unknown"], styled("unknown until live calls supply it", "dim"))


def _figures(variant: Json) -> Json:
    shown = {"distinctive": "yes" if variant["distinctive"] else "no: too little constant text to know its calls by"}
    if not (audited := variant["takeover"]):
        return shown
    return shown | {
        "audits": audited["audits"],
        "threshold": formats.score(audited["threshold"]) or "none yet",
        "expected to keep": formats.percent(audited["expected_share"]),
    }
