"""Finds things by the names that people see."""

import re
from collections.abc import Iterable

from tuneloop.base.errors import Invalid, NotFound
from tuneloop.cli.api import Api, Json


def pipeline(api: Api, slug: str) -> Json:
    found: Json = api.get("pipelines", slug)["pipeline"]
    return found


def pipelines(api: Api) -> list[Json]:
    return list(api.each("pipelines", "pipelines"))


def likeliest_slug(api: Api) -> str:
    """The only pipeline, or else the only one that is training."""
    every = pipelines(api)
    if not every:
        raise NotFound("There is no pipeline yet. Make one with `tuneloop pipelines create NAME`.")
    likely = every if len(every) == 1 else [listed for listed in every if listed["status"] == "running"]
    if len(likely) != 1:
        raise Invalid(f"Name one of the pipelines: {', '.join(listed['own_tag'] for listed in every)}.")
    return str(likely[0]["own_tag"])


def split(slug: str, which: str | None) -> tuple[str, str | None]:
    """`support#3` is `support 3`."""
    name, _, number = slug.partition("#")
    return name, which or number or None


def is_training_id(word: str) -> bool:
    return re.fullmatch(r"trn_[0-9a-f]{31}", word) is not None


def training(api: Api, slug: str, which: str | None, default: str = "latest") -> tuple[Json, Json]:
    """A pipeline and one of its trainings. A training's ID needs no slug before it."""
    slug, which = split(slug, which)
    if is_training_id(slug):
        slug, which = api.get("training-runs", slug)["run"]["rule_id"], which or slug
    owner, which = pipeline(api, slug), (which or default).strip().lower().removeprefix("#")
    slug = owner["own_tag"]
    if which == "live":
        if not owner["live_version"]:
            raise NotFound(f"{slug} has no live version. {owner['next_reason']}")
        which = f"v{owner['live_version']}"
    if not owner["attempts_total"]:
        raise NotFound(f"{slug} has no training yet. {owner['next_reason']}")
    for one in api.each("attempts", "pipelines", slug, "attempts"):
        if which in ("latest", str(one["attempt"]), one["version"] and f"v{one['version']}", one["run_id"]):
            return owner, one
    raise NotFound(f"{slug} has no training {which[:80]!r}. `tuneloop trainings list {slug}` shows those that it has.")


def dataset(api: Api, name: str) -> Json:
    return _named("dataset", api.each("datasets", "datasets"), name)


def benchmark(api: Api, name: str) -> Json:
    """A retired benchmark's name can be used again, and then means the new one."""
    every = sorted(api.each("benchmarks", "benchmarks"), key=lambda one: one["status"] == "retired")
    return _named("benchmark", every, name)


def grader(api: Api, name: str) -> Json:
    return _named("grader", api.get("graders")["graders"], name)


def rubric(api: Api, name: str) -> Json:
    return _named("rubric", api.get("judges")["judges"], name)


def _named(kind: str, among: Iterable[Json], name: str) -> Json:
    for listed in among:
        if name.strip().casefold() in (listed["id"], listed["name"].casefold()):
            return listed
    raise NotFound(f"No {kind} has the name or ID {name[:80]!r}. `tuneloop {kind}s list` shows them.")
