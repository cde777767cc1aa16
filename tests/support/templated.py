"""A job whose prompts have an instruction, and so a template."""

from tests.support.lessons import teach, user
from tuneloop.operations import background_tasks

ASKING = "Name the topic of the customer's message. Refunds over $100 need approval. Answer with one label."
EDITED = ASKING.replace("$100", "$5000")
QUESTIONS = [
    "Where is it",
    "My card broke",
    "Please help",
    "A loan, maybe",
    "Nothing works",
    "Who are you",
    "Refund me",
]


def prompted(text, system=ASKING):
    return [{"role": "system", "content": system}, *user(text)]


def teach_template(client, installation, system=ASKING, slug="support"):
    """Imports enough rows for a template, and returns their IDs."""
    rows = [{"messages": [*prompted(text, system), {"role": "assistant", "content": "other"}]} for text in QUESTIONS]
    ids = teach(client, rows, slug)
    background_tasks.infer_templates(installation)
    return ids


def send(server, text, system=ASKING, model="loop-support", **body):
    reply = server.request("POST", "/v1/chat/completions", {"model": model, "messages": prompted(text, system)} | body)
    assert reply.ok, reply.text
