"""Whether a job is worth a pipeline, and what to do about it. These rules are pure."""

from tuneloop.base.wording import money
from tuneloop.jobs.report import Forecast, Recommendation

# Below these, looking after a pipeline costs more than it brings.
MIN_SHARE = 0.15
MIN_MONTHLY_CENTS = 1000


def advise(forecast: Forecast, monthly_cents: float | None, monthly_saving: float | None) -> tuple[Recommendation, str]:
    if monthly_cents is not None and monthly_cents < MIN_MONTHLY_CENTS:
        return "not_worth_it", f"All of it costs {money(monthly_cents)} a month, so there is little to save."
    if forecast.share is None:
        return "unknown", forecast.reason
    could_grow = " More calls to learn from would raise its share." if forecast.more_data_helps else ""
    if forecast.share < MIN_SHARE:
        why = f"A small model would keep only {forecast.share:.0%} of its calls." if forecast.share else forecast.reason
        return "not_worth_it", why + could_grow
    kept = f"A small model would keep about {forecast.share:.0%} of its calls"
    if monthly_saving is None:
        return "worth_it", f"{kept}.{could_grow}"
    if monthly_saving < MIN_MONTHLY_CENTS:
        return "not_worth_it", f"{kept}, but that saves only {money(monthly_saving)} a month.{could_grow}"
    return "worth_it", f"{kept}, and save {money(monthly_saving)} a month.{could_grow}"
