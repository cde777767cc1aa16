"""Whether a job is worth a pipeline. These rules are pure."""

from tuneloop.base.wording import money
from tuneloop.jobs.report import Forecast, Recommendation, Totals

# Below these, looking after a pipeline costs more than it brings.
MIN_SHARE = 0.15
MIN_MONTHLY_CENTS = 1000
_MAX_UNPRICED_SHARE = 0.1  # With more, the spend is too far below the true one to rule a job out.


def advise(forecast: Forecast, totals: Totals, monthly_saving: float | None) -> tuple[Recommendation, str]:
    is_priced, spend = totals.unpriced_calls <= _MAX_UNPRICED_SHARE * totals.calls, totals.monthly_spend_cents
    if is_priced and spend is not None and spend < MIN_MONTHLY_CENTS:
        return "not_worth_it", f"All of it costs {money(spend)} a month, so there is little to save."
    if forecast.share is None:
        return "unknown", forecast.reason
    if forecast.objection or not forecast.share:
        return "not_worth_it", forecast.objection or forecast.reason
    could_grow = " More calls would raise that share." if forecast.more_data_helps else ""
    if forecast.share < MIN_SHARE:
        return "not_worth_it", f"A small model would keep only {forecast.share:.0%} of its calls.{could_grow}"
    kept = f"A small model would keep about {forecast.share:.0%} of its calls"
    if monthly_saving is None:
        return "worth_it", f"{kept}.{could_grow}"
    if is_priced and monthly_saving < MIN_MONTHLY_CENTS:
        return "not_worth_it", f"{kept}, but that saves only {money(monthly_saving)} a month.{could_grow}"
    return (
        "worth_it",
        f"{kept}, and save {'' if is_priced else 'at least '}{money(monthly_saving)} a month.{could_grow}",
    )
