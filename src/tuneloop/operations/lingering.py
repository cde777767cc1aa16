"""Where what a model learned from a deleted sample stays until a person acts."""

from tuneloop.pipelines import aliases
from tuneloop.pipelines import records as pipelines
from tuneloop.store.database import Connection
from tuneloop.trainings import history, rows


def warnings(conn: Connection, workspace_id: str, sample_id: str) -> list[str]:
    found = []
    for pipeline_id in rows.pipelines_using(conn, sample_id):
        past = history.load(conn, pipelines.by_id(conn, pipeline_id))
        learners = {training_id for training_id, learned in past.deleted.items() if sample_id in learned}
        if past.pipeline.deleted_at:
            found += [
                f"The alias {alias.name} still answers with a version that learned it, and whose pipeline is deleted. "
                "Move or delete the alias to erase those weights."
                for alias in aliases.list_all(conn, workspace_id)
                if alias.training_id in learners
            ]
        elif past.pipeline.live_id in learners and not past.pipeline.settings.enabled:
            found.append(
                f"{past.pipeline.settings.name} is switched off, so its rebuild waits until it is switched on."
            )
    return found
