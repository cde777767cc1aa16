"""A scan's result for the terminal."""

from rich.text import Text

from tuneloop.cli.output import Cell, Output, styled
from tuneloop.jobs.report_json import FoundJob, JobsFound
from tuneloop.jobs.report_text import caveats, headline, is_monthly, saving, scope, share, spend, verdict

_STYLES = {"worth_it": "green", "not_worth_it": "", "unknown": "dim"}
_MAX_ADVISED = 12


def show(output: Output, found: JobsFound) -> None:
    output.say(scope(found))
    output.say(headline(found), style="bold")
    output.console.print()
    per = "/month" if is_monthly(found) else ""
    rows = [_row(found, job) for job in found["jobs"]]
    if found["other"]["calls"]:
        rows.append([styled("(no job)", "dim"), found["other"]["calls"], spend(found, found["other"]), "", ""])
    output.table(["job", "calls", f"spend{per}", "would keep", f"saving{per}"], rows)
    output.console.print()
    output.fields({job["name"]: _advice(job) for job in found["jobs"][:_MAX_ADVISED]})
    if notes := caveats(found):
        output.say("\n" + " ".join(notes))


def _row(found: JobsFound, job: FoundJob) -> list[Cell]:
    name = styled(job["name"], _STYLES[job["recommendation"]])
    return [name, job["calls"], spend(found, job), share(job), saving(found, job)]


def _advice(job: FoundJob) -> Text:
    lead = f"{job['task'].capitalize()}, {verdict(job)}. "
    reason = job["forecast"]["reason"]
    said = job["advice"] if reason in job["advice"] else f"{job['advice']} {reason}"
    return styled(lead, _STYLES[job["recommendation"]]) + styled(said, "")
