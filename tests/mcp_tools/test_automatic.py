"""An assistant makes a pipeline that names no model, and follows its advice."""

from tests.mcp_tools.assistant import connected
from tests.support.lessons import SECOND_MODEL
from tests.support.triage import tickets


def test_the_model_is_optional_and_advice_is_an_edit(server):
    with connected("http", server) as call:

        def edit(**changes):
            return call("loop_update_pipeline", pipeline_id="triage", **changes)["pipeline"]

        assert call("loop_create_pipeline", name="Triage")["pipeline"]["model_automatic"]
        call("loop_import_into_pipeline", pipeline_id="triage", rows=tickets(), default_feedback="good")
        (advice,) = call("loop_get_pipeline", rule_id="triage")["pipeline"]["field_advice"]
        assert edit(**advice["setting"])["model_kind"] == "encoder"
        assert edit(model={"id": SECOND_MODEL})["test"]["fields"] == {"reason": "ignore"}
        assert edit(test={"fields": None})["base_model_id"] == SECOND_MODEL
        automatic = edit(model=None)
        assert (automatic["model_automatic"], automatic["model_kind"]) == (True, "decoder")
