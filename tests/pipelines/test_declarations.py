"""Every declared setting can be set and seen through every door."""

import re
from typing import Annotated

import pytest
from pydantic import Field, StrictInt

from tests.cli.conftest import cli  # noqa: F401
from tests.console.visiting import Session
from tests.mcp_tools.assistant import connected
from tests.support.lessons import SECOND_MODEL
from tuneloop.cli.pipeline_settings import OPTION_OF_FIELD
from tuneloop.models.catalogue import DEFAULT_MODEL
from tuneloop.pipelines.declarations import About, Group, declared_in, merge, nest
from tuneloop.pipelines.declared import DECLARED
from tuneloop_client import Tuneloop, types
from tuneloop_client.arguments import PipelineOptions

pytestmark = pytest.mark.slow

PIPELINE = "/api/loop/pipelines/support"


def unusual_value(setting):
    if setting.is_switch:
        return not setting.default
    if setting.choices:
        return next(choice for choice in reversed(setting.choices) if choice != setting.default)
    if setting.kind is str:
        return SECOND_MODEL
    low = setting.minimum or 0
    value = setting.kind(round((low + (setting.maximum or low + 100)) / 2, 3))
    return value + 1 if value == setting.default else value


@pytest.fixture
def server(serve):
    server = serve(judge={"model": DEFAULT_MODEL})
    server.pipeline()
    return server


def each_is_saved(server):
    """Yields each setting, at its default, with another value. Then it checks that the caller has saved that."""
    for setting in DECLARED.values():
        server.call("PUT", PIPELINE, dict.fromkeys(other.path[0] for other in DECLARED.values()))
        server.call("PUT", PIPELINE, {"takeover": {"model": DEFAULT_MODEL}})
        value = unusual_value(setting)
        assert setting.read(server.call("GET", PIPELINE)["pipeline"]) != value
        yield setting, value
        assert setting.read(server.call("GET", PIPELINE)["pipeline"]) == value, setting.place


def test_the_api_and_mcp(server):
    with connected("http", server) as call:
        for setting, value in each_is_saved(server):
            call("loop_update_pipeline", pipeline_id="support", **nest({setting.place: value}))


def test_the_client(server):
    with Tuneloop(server.url, server.key) as client:
        for setting, value in each_is_saved(server):
            path = setting.path[1:] if setting.path[0] == "test" else setting.path
            assert path[0] in PipelineOptions.__annotations__, f"Add {path[0]} to the client's PipelineOptions."
            assert setting.path[0] in types.Pipeline.__annotations__, "Run `make client-types`."
            client.pipelines.edit("support", **nest({".".join(path): value}))


def test_the_cli(server, cli):  # noqa: F811
    def shown():
        return cli("pipelines", "show", "support").out.partition("\nSettings\n")[2]

    for setting, value in each_is_saved(server):
        before, option = shown(), OPTION_OF_FIELD[setting.place]
        off = "--off" if option == "--on" else option.replace("--", "--no-")
        cli("pipelines", "edit", "support", *([option if value else off] if setting.is_switch else [option, value]))
        assert shown() != before, setting.place


def test_the_console(server):
    session = Session(server)
    for setting, value in each_is_saved(server):
        in_takeover = setting.path[0] == "takeover"
        address = f"/pipelines/support/{'takeover' if in_takeover else 'settings'}"

        def inputs(address=address, name=setting.name):
            return re.findall(rf'<input[^>]* name="{name}"[^>]*>|<select name="{name}".*', session.get(address))

        before = inputs()
        assert len(before) in (1, len(setting.choices) or 1), f"{setting.place} needs one input of its own."
        typed = "yes" * value if setting.is_switch else value * 100 if setting.about.is_share else value
        required = {"model": DEFAULT_MODEL} if in_takeover else {"name": "Support"}
        session.post(address, **required | {setting.name: typed})
        assert inputs() != before, setting.place


class Inner(Group):
    depth: Annotated[StrictInt, Field(ge=1, le=9), About("Depth", "How deep.")] = 3
    width: Annotated[StrictInt, About("Width", "How wide.")] = 4


class Middle(Group):
    inner: Inner = Inner()


class Outer(Group):
    middle: Middle | None = None


def test_groups_nest_to_any_depth():
    depth, _ = declared_in(Outer)
    assert (depth.place, depth.name, depth.minimum, depth.maximum) == ("middle.inner.depth", "inner_depth", 1, 9)
    assert depth.read({"middle": None}) == 3
    edited = Outer(**merge(Outer, None, nest({"middle.inner.depth": 5, "middle.inner.width": 6})))
    edited = Outer(**merge(Outer, edited, nest({"middle.inner.depth": None})))
    assert edited.middle.inner == Inner(depth=3, width=6)


def test_a_list_cannot_be_declared():
    class Listed(Group):
        names: Annotated[list[str], About("Names", "Some names.")] = Field([])

    with pytest.raises(TypeError, match="names has an About"):
        list(declared_in(Listed))
