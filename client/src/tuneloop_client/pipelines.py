"""Pipelines, and their versions."""

from collections.abc import Callable, Mapping
from os import PathLike
from pathlib import Path
from typing import Literal, Unpack

from tuneloop_client import types
from tuneloop_client._api import Json, Resource, a_name, given, loop
from tuneloop_client._steps import D, Steps, operation
from tuneloop_client.arguments import PipelineChanges, PipelineOptions
from tuneloop_client.listing import Listing
from tuneloop_client.waiting import Progress, Wait

_NESTED = {
    "schedule": ("train_when", "schedule"),
    "policy": ("promotion", "policy"),
    "k": ("promotion", "k"),
    "held_back_percent": ("holdout", "percent"),
    "graders": ("test", "graders"),
    "rubric": ("test", "rubric"),
    "min_agreement": ("test", "min_agreement"),
    "fields": ("test", "fields"),
    "auto_scoring": ("auto_scoring", "enabled"),
}
_MODELS = {"model": "model", "second_model": "challenger_model"}


class Pipelines(Resource[D]):
    """Wherever a method takes `pipeline`, that is its slug or its ID."""

    @operation
    def create(self, name: str, model: str | None = None, **settings: Unpack[PipelineOptions]) -> Steps[types.Pipeline]:
        """`model` is one of the catalogue, or None for automatic. The slug, made from the name, is `own_tag`."""
        return self._api.call("POST", loop("pipelines"), _body(name, {"model": model, **settings}), part="pipeline")

    def list(
        self, *, search: str | None = None, status: Literal["training", "needs_you", "serving", "paused"] | None = None
    ) -> Listing[D, types.Pipeline, types.PipelinePage]:
        return Listing(self, loop("pipelines"), "pipelines", {"q": search, "status": status}, "rule_id")

    @operation
    def get(self, pipeline: str) -> Steps[types.Pipeline]:
        return self._api.get(loop("pipelines/{}", pipeline), "pipeline")

    @operation
    def edit(
        self,
        pipeline: str,
        *,
        name: str | None = None,
        expected_revision: int | None = None,
        **settings: Unpack[PipelineChanges],
    ) -> Steps[types.Pipeline]:
        """A setting that is left out is kept, and None returns it to its default."""
        path, body = loop("pipelines/{}", pipeline), _body(name, settings)
        body |= given(expected_revision=expected_revision)
        return self._api.call("PUT", path, body, part="pipeline", repeatable=expected_revision is None)

    @operation
    def delete(self, pipeline: str) -> Steps[types.DeletedPipeline]:
        """Cancels its training and removes its reports and weights. Its samples stay, and its name stays taken."""
        return self._api.call("DELETE", loop("pipelines/{}", pipeline))

    @operation
    def train_now(self, pipeline: str) -> Steps[types.TrainingSummary]:
        """Ignores the schedule, but not the floors. The training's ID is `run_id`."""
        started: types.Pipeline = yield from self._api.call("POST", loop("pipelines/{}/run", pipeline), part="pipeline")
        return started["attempts"][-1]

    @operation
    def wait(
        self,
        pipeline: str,
        *,
        timeout: float | None = None,
        on_progress: Callable[[Progress], object] | None = None,
        interval: float = 2,
    ) -> Steps[types.TrainingDetail]:
        """As `trainings.wait`, for the training that is under way or due. With neither, it returns the newest."""
        wait = Wait(self._api, timeout, interval)
        training_id = yield from wait.for_start(pipeline)
        return (yield from wait.for_end(training_id, on_progress))

    @operation
    def template(self, pipeline: str) -> Steps[types.TemplateReport]:
        """What its prompts have in common: each variant's constant text and slots, and what has changed."""
        return self._api.get(loop("pipelines/{}/template", pipeline))

    @operation
    def jobs(self, pipeline: str) -> Steps[types.SplitPlan]:
        """Its jobs, if its samples are several, each with the name that `split` would give its pipeline."""
        return self._api.get(loop("pipelines/{}/split", pipeline))

    @operation
    def split(self, pipeline: str, *, names: Mapping[str, str] | None = None) -> Steps[types.NewPipelines]:
        """Makes a pipeline for each of its jobs, and stops its training. `names` replaces suggested names."""
        return self._api.call("POST", loop("pipelines/{}/split", pipeline), {"names": dict(names or {})})

    @operation
    def takeover(self, pipeline: str) -> Steps[types.TakeoverStatus]:
        """Its state, share of the calls, audited error and savings. `edit(takeover=...)` sets it up."""
        return self._api.get(loop("pipelines/{}/takeover", pipeline))

    @operation
    def start_takeover(
        self, pipeline: str, *, model: str | None = None, max_error: float | None = None
    ) -> Steps[types.StartedTakeover]:
        """Starts one in shadow from imported logs, some of which become its audits, and switches the pipeline on."""
        body = {"model": model, "max_error": max_error}
        return self._api.call("POST", loop("pipelines/{}/takeover", pipeline), body=body, repeatable=True)

    def audits(self, pipeline: str, *, wrong: bool | None = None) -> Listing[D, types.Audit, types.AuditPage]:
        return Listing(self, loop("pipelines/{}/takeover/audits", pipeline), "audits", {"wrong": wrong}, "trace_id")

    @operation
    def adopt(self, pipeline: str) -> Steps[types.TakeoverStatus]:
        """Saves the takeover's next near misses as its calls, so that their prompt becomes a variant."""
        return self._api.call("POST", loop("pipelines/{}/takeover/adoption", pipeline), repeatable=True)

    @operation
    def stop_adopting(self, pipeline: str) -> Steps[types.TakeoverStatus]:
        return self._api.call("DELETE", loop("pipelines/{}/takeover/adoption", pipeline), repeatable=True)


class Versions(Resource[D]):
    @operation
    def compare(self, pipeline: str, a: int | None = None, b: int | None = None) -> Steps[types.VersionComparison]:
        """Every version with its scores; and with `a` and `b`, how those two differ on each benchmark."""
        return self._api.get(loop("pipelines/{}/versions/compare", pipeline), a=a, b=b)

    @operation
    def live(self, pipeline: str) -> Steps[types.Deployments]:
        """The live version and its deployment, at which an alias can point."""
        return self._api.get(loop("pipelines/{}/live/deployments", pipeline))

    @operation
    def confirm_live(self, pipeline: str, deployment_id: str) -> Steps[types.Pipeline]:
        """Changes nothing, and is refused unless this deployment serves the live version."""
        path, body = loop("pipelines/{}/live/deployment", pipeline), {"deployment_id": deployment_id}
        return self._api.call("POST", path, body, part="pipeline", repeatable=True)

    @operation
    def files(self, pipeline: str, version: int | None = None) -> Steps[types.Export]:
        """The files of a version, or of the live one, and the formats that `tuneloop export` can write."""
        return self._api.get(loop("pipelines/{}/export", pipeline), "export", version=version)

    @operation
    def download(self, pipeline: str, name: str, to: str | PathLike[str], *, version: int | None = None) -> Steps[Path]:
        """Writes one of `files` to the path `to`, whole or not at all. `tuneloop export` makes a ready folder."""
        api, target = self._api, Path(to)
        request = api.request("GET", loop("pipelines/{}/export/", pipeline) + a_name(name), query={"version": version})
        partial = target.with_name(f"{target.name}.partial")

        def attempt() -> Steps[Path]:
            pieces, _ = yield from api.open(request)
            try:
                with partial.open("wb") as file:
                    while piece := (yield from api.read(pieces)):
                        file.write(piece)
                return partial.replace(target)
            finally:
                partial.unlink(missing_ok=True)

        return api.retrying(attempt, lambda _: True)


def _body(name: str | None, settings: PipelineChanges) -> Json:
    body = given(name=name)
    for setting, value in settings.items():
        if setting in _NESTED:
            part, field = _NESTED[setting]
            body.setdefault(part, {})[field] = value
        elif setting in _MODELS:
            body[_MODELS[setting]] = None if value is None else {"id": value}
        elif setting != "method":
            body[setting] = value
    if "method" in settings:
        rest, defaults = body.get("training", {}), dict.fromkeys(types.TrainingSettingsBody.__annotations__)
        body["training"] = {**(defaults if rest is None else rest), "method": settings["method"]}
    return body
