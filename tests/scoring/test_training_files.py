import json
import math

import pytest
import trl
from datasets import load_dataset

from tests.support.lessons import lesson, teach
from tests.support.scoring import LOOP, alternative, answered
from tests.support.tiny_model import CHATML_WITH_TOOLS, make_tiny_model

pytestmark = pytest.mark.slow

TOOLS = [{"type": "function", "function": {"name": "sky", "parameters": {"type": "object"}}}]
CALL = {"id": "c1", "type": "function", "function": {"name": "sky", "arguments": '{"city": "Paris"}'}}


@pytest.fixture
def exported(server):
    """Gives a method's file and its summary, of a dataset with every kind of sample."""
    server.pipeline()
    frozen = teach(server, lesson("frozen", 20))
    server.loop.create_benchmark("Frozen", {"kind": "traces", "trace_ids": frozen}, check="exact")
    answered(server, "grass", "green", "good")
    answered(server, "snow", "green", "bad")
    answered(server, "sky", "grey", "corrected", "blue")
    answered(server, "Paris", "grey", tools=TOOLS, feedback={"verdict": "corrected", "correction_tool_calls": [CALL]})
    unreviewed = answered(server, "東京", "white")
    for text, score in (("blue", 0.9), ("green", 0.5), ("grey", 0.1)):
        alternative(server, unreviewed, text, score=score)
    picture = {"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:,"}}]}
    answered(server, "", "blue", "good", messages=[picture])
    path = f"{LOOP}/datasets/{server.loop.create_dataset('All')['id']}/export"
    return lambda method: (
        server.request("GET", path, params={"format": method}).text,
        server.call("GET", f"{path}/summary", params={"format": method}),
    )


def gist(row):
    turns = [row[name][-1] for name in ("prompt", "completion", "chosen", "rejected") if name in row]
    texts = [turn["content"] or turn["tool_calls"][0]["function"]["arguments"]["city"] + "()" for turn in turns]
    return " ".join(texts) + {True: " +", False: " -", None: ""}[row.get("label")]


EXPECTED = {
    "sft": (["grass green", "sky blue", "Paris Paris()"], {"no_right_answer": 2}),
    "dpo": (["sky blue grey", "Paris Paris() grey", "東京 blue grey"], {"no_pair": 2}),
    "kto": (
        ["grass green +", "snow green -", "sky blue +", "sky grey -", "Paris Paris() +", "Paris grey -"],
        {"no_verdict": 1},
    ),
    "grpo": (["grass", "snow", "sky", "Paris", "東京"], {}),
}


def test_each_method_has_its_rows_and_counts_the_rest(exported):
    for method, (rows, left_out) in EXPECTED.items():
        text, summary = exported(method)
        assert [gist(json.loads(line)) for line in text.splitlines()] == rows
        assert (summary["samples"], summary["rows"]) == (26, len(rows))
        assert {one["code"]: one["samples"] for one in summary["left_out"]} == left_out | {"benchmark": 20, "media": 1}


@pytest.mark.sqlite
def test_trls_own_trainers_train_on_each_file(exported, tmp_path):
    model, rewarded = make_tiny_model(tmp_path / "tiny", template=CHATML_WITH_TOOLS).path, []

    def reward(completions, right_answer, **_):
        rewarded.extend(right_answer)
        return [float(len(one[0]["content"])) for one in completions]

    for method, (rows, _) in EXPECTED.items():
        (tmp_path / f"{method}.jsonl").write_text(exported(method)[0], encoding="utf-8")
        data = load_dataset("json", data_files=str(tmp_path / f"{method}.jsonl"), cache_dir=tmp_path, split="train")
        settings = {"use_cpu": True, "bf16": False, "report_to": "none", "save_strategy": "no", "num_train_epochs": 1}
        own = {"num_generations": 2, "max_completion_length": 4} if method == "grpo" else {}
        config = getattr(trl, f"{method.upper()}Config")(tmp_path, per_device_train_batch_size=2, **settings, **own)
        trainer = getattr(trl, f"{method.upper()}Trainer")(
            model, args=config, train_dataset=data, **({"reward_funcs": reward} if own else {})
        )
        assert (len(trainer.train_dataset), math.isfinite(trainer.train().training_loss)) == (len(rows), True)
        if not own:
            columns = {"sft": "input_ids", "dpo": "chosen_ids", "kto": "completion_ids"}
            taught = trainer.processing_class.batch_decode(list(trainer.train_dataset[columns[method]]))
            assert sum('{"name": "sky", "arguments": {"city": "Paris"}}' in one for one in taught) == 1
    assert {"", "green", "blue"} < set(rewarded)
