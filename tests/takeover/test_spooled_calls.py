from contextlib import closing

import pytest

from tuneloop.gateway import write_queue
from tuneloop.operations import background_tasks
from tuneloop.store.schema import connect


@pytest.mark.slow
def test_the_ledger_and_the_audits_count_each_spooled_call_once(app, monkeypatch):
    app.go_live()
    before, installation = app.status(), app.server.installation
    monkeypatch.setattr(write_queue, "DATABASE_WAIT_SECONDS", 0.05)
    other = connect(installation.home, installation.settings.postgresql_url, checkpoints=False)
    with closing(other), other.writing():
        for audited, times in ((False, 3), (True, 2)):
            app.audit_all(audited)
            for _ in range(times):
                app.call("easy")
        assert installation.unsaved.calls >= 5
    background_tasks.run_audits(app.server.installation)
    after = app.status()
    assert [after["calls"][route] - before["calls"].get(route, 0) for route in ("kept", "audit")] == [3, 2]
    assert after["audits"] == before["audits"] + 2
