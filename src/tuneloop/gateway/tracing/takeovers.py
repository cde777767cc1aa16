"""What a workspace's takeovers make of a traced call: whose it is, and whether it is an audit."""

from contextlib import suppress

from tuneloop.base.errors import NotFound
from tuneloop.gateway import takeover
from tuneloop.gateway.splits import successors
from tuneloop.importing.logs.call import LoggedCall
from tuneloop.importing.logs.spans.reader import SPAN_ID_PREFIX
from tuneloop.installation import Installation
from tuneloop.pipelines import model_names, splits, templates
from tuneloop.prompts.conversation import Prompt
from tuneloop.prompts.templates import PromptTexts, Template
from tuneloop.providers.formats import writers
from tuneloop.takeover.daily_totals import Route, RoutedCall
from tuneloop.takeover.directory import Directory
from tuneloop.takeover.routing import ActiveTakeover


class Takeovers:
    """A workspace's takeovers, for the time of one export."""

    def __init__(self, installation: Installation, directory: Directory, workspace_id: str) -> None:
        self._installation, self._directory, self._workspace_id = installation, directory, workspace_id
        self._listing = directory.listing(workspace_id)
        self._successors = successors(installation.db, workspace_id)

    def may_be_own_answer(self, call: LoggedCall) -> bool:
        """Whether tuneloop answered, or may have. Such an answer must never pass for the paid model's."""
        reply_id = call.facts.id or SPAN_ID_PREFIX
        # A proxy puts its provider's name before the model's.
        names = {name for model in (call.facts.model, call.facts.model_version) if model for name in _names(model)}
        if writers.is_own_id(reply_id) or any(map(self._is_own_name, names)):
            return True
        # A proxy may also replace the reply's ID. The gateway's own sample then tells, if its source saves every call.
        return any(
            (reply_id.startswith(SPAN_ID_PREFIX) or active.source.sample_rate < 1)
            and active.takeover.intercept
            and active.takeover.mode != "shadow"
            and active.keeper(self._variant(active, call.prompt))
            for name in names
            for active in self._of_model(name)
        )

    def owners(self, call: LoggedCall, named: list[str]) -> list[str]:
        """The slugs of the pipelines that the gateway would give the call to: those it names, or else by template."""
        texts = PromptTexts(call.prompt, imported=True)
        if named:
            return list(dict.fromkeys(splits.descendant(self._successors, slug, texts) for slug in named))
        fitting = [
            active
            for active in self._of_model(call.facts.model)
            if active.pipeline.slug not in self._successors
            and any(one.fits(texts) and _shown(one, texts).is_distinctive for one in active.templates.values())
        ]
        return [fitting[0].pipeline.slug] if len(fitting) == 1 and fitting[0].takeover.intercept else []

    def routing(self, call: LoggedCall, slugs: list[str]) -> RoutedCall | None:
        """None for a call that is no takeover's, and once a version keeps such calls: the rest are no fair draw."""
        named = [active for active in self._of_model(call.facts.model) if active.pipeline.slug in slugs]
        if not named or call.prompt.has_media:
            return None
        variants = [(active, self._variant(active, call.prompt)) for active in named]
        active, variant = next((pair for pair in variants if pair[1]), variants[0])
        route: Route
        if active.takeover.mode != "shadow" and active.keeper(variant):
            return None
        if takeover.draw() < active.audit_share(variant):
            route = "audit"
        elif not active.versions:
            route = "no_version"
        elif active.takeover.mode == "shadow":
            route = "shadow"
        else:
            route = "no_threshold" if variant or not active.templates else "changed_context"
        # It has no usage, since savings relate that to the size of the request, which a trace does not give.
        return RoutedCall(active.pipeline.id, active.pipeline.slug, active.takeover.model, route)

    def _of_model(self, model: str | None) -> list[ActiveTakeover]:
        listed = (one for one in self._listing.by_id.values() if one.model == model)
        return [active for one in listed if (active := self._directory.active(one))]

    def _is_own_name(self, name: str) -> bool:
        with suppress(NotFound):  # A pipeline's name, before it has a live version.
            return model_names.version_named(self._installation, self._workspace_id, name) is not None
        return True

    def _variant(self, active: ActiveTakeover, prompt: Prompt) -> str | None:
        key = templates.key_of(active.templates, PromptTexts(prompt, imported=True))
        if key is None and active.has_marks:
            redacted = self._installation.redactor.prompt(prompt, "").value
            return templates.key_of(active.templates, PromptTexts(redacted, imported=True))
        return key


def _names(model: str) -> tuple[str, ...]:
    return model, model.partition("/")[2] or model


def _shown(template: Template, texts: PromptTexts) -> Template:
    """Without the parts that the trace leaves out. A template that only its schema sets apart would fit any call."""
    return Template({part: pattern for part, pattern in template.parts.items() if texts.has(part)})
