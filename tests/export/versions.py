"""Puts versions live that have real adapters."""

from pathlib import Path

import torch

from tests.support.scripted_engine import ScriptedEngine
from tuneloop.cli.connection import ServerConnection
from tuneloop.cli.export import Format, export_version
from tuneloop.engine.decoder.adapter import Adapter
from tuneloop.models.architecture import Architecture

FLOORS = {"first_train": 4, "new_samples": 4, "held_back": 1}


class RandomAdapters(ScriptedEngine):
    """Each training leaves another adapter of random numbers."""

    def train(self, job, on_step, keep_going):
        base, recipe = job.start.base, job.recipe
        shape = Architecture.read(Path(base.path), base.id)
        generator = torch.Generator().manual_seed(len(self.jobs))
        numbers = 0.05 * torch.randn(shape.adapter_parameters(recipe.lora_rank), generator=generator)
        Adapter(shape, recipe.lora_rank, recipe.lora_alpha, numbers).save(job.output, base)
        return super().train(job, on_step, keep_going)


def user(text):
    return {"role": "user", "content": text}


def new_pipeline(server, model_id, slug="support", **settings):
    server.pipeline(slug, model={"id": model_id}, promotion={"policy": "manual"}, **settings)
    return slug


def put_live(server, slug):
    """Trains on a few new samples, and returns the training's ID."""
    batch = len(server.engine.jobs)
    for number in range(6 * batch, 6 * batch + 6):
        sample = {"messages": [user(f"Question {number}")], "completion": "yes"}
        server.call("POST", "/api/loop/traces", {"deployment_id": slug, "feedback": {"verdict": "good"}} | sample)
    (training,) = server.start_trainings()
    server.work()
    server.call("POST", f"/api/loop/training-runs/{training.id}/promote", {"force": True})
    return training.id


def export(server, form, out, slug="support", version=None):
    return export_version(ServerConnection(server.url, server.key), slug, version, form and Format(form), out)[0]
