"""The pure rules of a model that starts afresh each time: its floors, its rows and its task."""

from dataclasses import replace

from hypothesis import given
from hypothesis import strategies as st

from tests.trainings.test_sample_mix import candidate
from tuneloop.base.settings import Floors
from tuneloop.models import kinds
from tuneloop.prompts.conversation import Answer, Prompt
from tuneloop.prompts.tasks import Field, Task
from tuneloop.trainings.planning import floors, sample_mix
from tuneloop.trainings.sample_index import task_inference


@given(st.dictionaries(st.sampled_from(list(Floors.model_fields)), st.integers(1, 3000)), st.integers(0, 5000))
def test_floors_that_are_set_hold(written, new):
    settings = Floors(**written)
    decoder, encoder = (floors.in_force(settings, kind) for kind in (kinds.DECODER, kinds.ENCODER))
    assert decoder == floors.PipelineFloors(settings.first_train, settings.new_samples, settings.held_back)
    assert {name: getattr(encoder, name) for name in written} == written
    assert encoder.min_held_back(new, 0) == settings.held_back
    most = written.get("held_back", floors.AMPLE_TEST)
    assert settings.held_back <= encoder.min_held_back(new, 100) <= most


@given(st.lists(st.tuples(st.sampled_from("aaaabc"), st.booleans()), max_size=60), st.integers(6, 80))
def test_starting_afresh_takes_all_that_fit_and_loses_no_label(samples, most):
    pool = [replace(candidate(n, reviewed), target_key=label) for n, (label, reviewed) in enumerate(samples)]
    had, learned = ({one.id: one.target_key for one in pool[:count]} for count in (30, 10))
    mix = sample_mix.from_scratch(pool, had, learned, most)
    assert len(set(mix.samples)) == min(len(pool), most) == len(pool) - mix.no_room_for
    assert {one.target_key for one in mix.samples} == {label for label, _ in samples}
    for part, among in ((mix.replayed, pool[:10]), (mix.carried, pool[10:30]), (mix.new, pool[30:])):
        assert set(part) <= set(among)


def test_free_text_stays_so_until_both_halves_say_otherwise():
    def examples(times):
        labels = [f"label {chr(97 + n // 26)}{chr(97 + n % 26)}" for n in range(40) for _ in range(times)]
        return [(Prompt([{"role": "user", "content": f"Case {n}"}]), Answer(one)) for n, one in enumerate(labels)]

    text, label = Task("text"), Task("label", labels=40)
    assert [task_inference.infer_stable(examples(2), before).kind for before in (None, label, text)] == [
        "label"
    ] * 2 + ["text"]
    assert task_inference.infer_stable(examples(8), text) == label

    def as_field(times, was):
        in_json = [(prompt, Answer(f'{{"why": "{answer.text}"}}')) for prompt, answer in examples(times)]
        return task_inference.infer_stable(in_json, Task("fields", fields=(Field(None, ("why",), was),))).fields[0].kind

    assert [as_field(2, "choice"), as_field(2, "text"), as_field(8, "text")] == ["choice", "text", "choice"]
