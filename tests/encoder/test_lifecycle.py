"""What holds for any version holds for an encoder: rollback, backups, S3, workers and forgetting."""

import json
import shutil
from contextlib import closing

import numpy as np
import pytest

from benchmarks import nodes
from tests.encoder.engines import SETTINGS, TrainingHere, added
from tests.engine.processes import children
from tests.support import databases
from tests.support.errands import TOPICS, as_rows, called, labelled, question
from tests.support.lessons import ask, said, teach, trainings, user
from tests.support.samples import error_of
from tests.support.server import FLOORS, Client, serving
from tests.support.waiting import eventually
from tuneloop.backends.local_engine import LocalEngine
from tuneloop.base.errors import RequestError
from tuneloop.base.settings import Settings
from tuneloop.models.encoder import bases
from tuneloop.models.encoder.runtime import ngrams, reading
from tuneloop.models.interface import EncoderRecipe, Sampling, TrainingJob, Weights
from tuneloop.operations import background_tasks, backups, restore
from tuneloop.prompts.conversation import Prompt
from tuneloop.prompts.tasks import Task
from tuneloop.trainings.weights import WeightSync


@pytest.fixture
def start(serve, tiny):
    """Starts a server on which a tiny encoder is live."""

    def run(**settings):
        server = serve(engine=TrainingHere(), models=added(tiny), **settings)
        server.pipeline(model={"id": "tiny"})
        teach(server, as_rows(labelled(120)))
        server.work()
        return server

    return run


@pytest.fixture
def bucket(monkeypatch):
    for name, value in databases.s3().environment().items():
        monkeypatch.setenv(name, value)
    return databases.s3().new_prefix()


def about(server, topic):
    return said(ask(server, question(topic, 999)))


def quiet(_):
    pass


def test_the_next_training_learns_a_new_label_and_a_rollback_forgets_it(start):
    server = start()
    assert about(server, "parcel") != "about_parcel"
    teach(server, as_rows(labelled(150, ["parcel"])))
    server.work()
    assert [about(server, topic) for topic in (*TOPICS, "parcel")] == [f"about_{one}" for one in (*TOPICS, "parcel")]
    server.loop.rollback_training_run(trainings(server)[1]["run_id"])
    assert about(server, "parcel") != "about_parcel" and about(server, "loan") == "about_loan"


@pytest.mark.slow
def test_a_backup_mends_damaged_files_and_moves_a_version_to_s3(start, tmp_path, bucket):
    server = start()
    settings, file = server.installation.settings, tmp_path / "backup.zip"
    assert backups.back_up(server.home, settings, file, quiet).weights == 1
    folder = server.installation.artifacts.adapter(trainings(server)[0]["run_id"])
    for path in list(folder.iterdir()):
        whole = path.read_bytes()
        path.write_bytes(whole[:-9] + bytes([whole[-9] ^ 1]) + whole[-8:])
        server.engine.unload(str(folder))
        assert error_of(ask(server, "loan")) == (503, "WEIGHTS_DAMAGED")
        path.write_bytes(whole)
    (folder / "body.onnx").unlink()
    assert restore.restore_weights(server.home, settings, file, quiet).weights == 1
    assert about(server, "loan") == "about_loan"

    # The pretrained encoder is not needed to serve.
    restore.restore(tmp_path / "moved", Settings(artifacts_url=bucket), file, quiet, replace=False)
    with serving(tmp_path / "moved", LocalEngine(SETTINGS), artifacts_url=bucket, database_url=None) as moved:
        assert about(moved, "loan") == "about_loan"
        moved.loop.delete_pipeline("support")
        assert databases.s3().names_under(bucket) == [] and not list(moved.home.rglob("*.onnx"))


def test_after_a_deletion_and_the_rebuild_nothing_holds_its_label_or_its_ngrams(serve, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)  # So n-grams are all that there is.
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "cache"))
    server = serve(engine=TrainingHere())
    server.pipeline(model={"id": bases.AUTOMATIC.id}, holdout={"percent": 20})
    teach(server, as_rows(labelled(240)))
    secret = teach(server, as_rows(labelled(12, ["xqzvkj"])))
    server.work()
    old = Weights(bases.AUTOMATIC, str(server.installation.artifacts.adapter(trainings(server)[0]["run_id"])))
    own = np.setdiff1d(*(ngrams.count(reading.turns(user(text)))[0] for text in ("xqzvkj", "")))

    def ngrams_stored():
        stored = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
        return sum(one.tobytes() in content for one in own for content in stored)

    assert about(server, "xqzvkj") == "about_xqzvkj" and ngrams_stored() > 10
    for sample_id in secret:
        server.loop.delete_trace(sample_id)
    server.work()
    background_tasks.tidy(server.installation)
    WeightSync(server.installation, serves=True).follow()
    assert (trainings(server)[-1]["trigger"], server.holds("xqzvkj"), ngrams_stored()) == ("rebuild", [], 0)
    with pytest.raises(RequestError, match="missing or damaged"):
        server.engine.answer_all(old, [Prompt(user("xqzvkj"))], Sampling(), lambda: True)
    assert about(server, "xqzvkj") != "about_xqzvkj"


def test_an_encoder_whose_files_are_deleted_leaves_memory_untold(tiny, tmp_path):
    job = TrainingJob(
        Weights(tiny), labelled(30), [], EncoderRecipe(0, 600), tmp_path, tmp_path / "out", task=Task("label")
    )
    weights, prompts = Weights(tiny, str(job.output)), [Prompt(user("loan"))]
    with closing(TrainingHere()) as engine:
        engine.train(job, quiet, lambda: True)
        assert engine.answer_all(weights, prompts, Sampling(), lambda: True)[0].answer.text == "about_loan"
        assert engine.answer_all(Weights(tiny), prompts, Sampling(), lambda: True)[0].code == "OUTSIDE_TASK"
        shutil.rmtree(job.output)
        with pytest.raises(RequestError, match="missing or damaged"):
            engine.answer_all(weights, prompts, Sampling(), lambda: True)


@pytest.mark.slow
def test_a_cancelled_training_leaves_no_process_and_no_file(serve, tiny):
    class Cancelling(LocalEngine):
        def train(self, job, on_step, keep_going):
            def cancel_at_first(step):
                if step.number == 1:
                    server.loop.cancel_training_run(trainings(server)[0]["run_id"])

            return super().train(job, cancel_at_first, keep_going)

    server = serve(engine=Cancelling(SETTINGS), models=added(tiny))
    server.pipeline(model={"id": "tiny"}, training={"epochs": 15})
    teach(server, as_rows(called(400)))
    server.work()
    background_tasks.tidy(server.installation)
    assert [one["outcome"] for one in trainings(server)] == ["stopped"]
    assert not children("train") and not [
        path for path in server.installation.artifacts.root.rglob("*") if path.is_file()
    ]


@pytest.mark.slow
def test_a_worker_whose_training_is_killed_finishes_it_for_a_server_that_does_not_train(tmp_path, tiny):
    settings = {"TUNELOOP_FLOORS": json.dumps(FLOORS), "TUNELOOP_MODELS": json.dumps(added(tiny))}
    with closing(nodes.Node(tmp_path / "home", "0", "serve --no-worker", settings)) as server:
        client = Client(server.wait().url, tmp_path / "home", nodes.KEY)
        with closing(nodes.Node(tmp_path / "home", "1", "worker", settings)) as worker:
            client.pipeline(model={"id": "tiny"})
            teach(client, as_rows(labelled(120)))
            eventually(worker.engines, 300)[0].kill()
            eventually(lambda: client.loop.get_pipeline("support")["live_version"], 300)
        assert about(client, "loan") == "about_loan" and len(trainings(client)) == 1
