import pytest

from tests.support.lessons import train_on
from tests.support.upstream import Script, ScriptedUpstream
from tuneloop import webhooks


@pytest.mark.slow
def test_the_webhook_hears_of_reviews_and_versions_and_is_tried_until_it_does(serve, wait):
    with ScriptedUpstream(Script([], status=500)) as hook:
        server = serve(webhook={"url": hook.base_url})
        server.pipeline(promotion={"policy": "manual"})
        server.loop.promote_training_run(train_on(server, "cards")["run_id"])
        for _ in range(2):
            webhooks.deliver(server.installation)
        refused = [seen.body for seen in hook.seen]

        hook.reset(Script([]))
        for _ in range(2):
            wait(minutes=1)
            webhooks.deliver(server.installation)
        assert [seen.body for seen in hook.seen] == refused
    assert [(body["event"], body["pipeline"], body.get("version")) for body in refused] == [
        ("needs_review", "support", None),
        ("went_live", "support", 1),
    ]
