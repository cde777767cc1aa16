"""Ways into the console: with a browser, and with plain HTTP as its script would."""

import json
import re

import requests
from fastapi.routing import iter_route_contexts

from tuneloop.console.app import Console


def sign_in(page, client, address="/"):
    page.goto(client.url + address)
    page.get_by_label("Key", exact=True).fill(client.key)
    page.keyboard.press("Enter")
    page.wait_for_url(client.url + address)


def click(page, name, confirm=False):
    """A form works only once its page's script is there, so it waits for this page and the next."""
    control = page.get_by_role("button", name=name, exact=True).or_(page.get_by_role("link", name=name, exact=True))
    control.first.wait_for()
    page.wait_for_load_state()
    control.first.click()
    page.wait_for_load_state()
    if confirm:
        page.locator("#confirm-yes").click()


def toast(page):
    return page.locator("#toasts")


def file_of(name, text):
    return {"name": name, "mimeType": "application/octet-stream", "buffer": text.encode()}


def console_routes(server):
    found = iter_route_contexts(Console(server.installation, None).pages.routes)
    return [(method, route.path_format) for route in found for method in route.methods or ()]


class Session:
    def __init__(self, client):
        self.url, self.http = client.url, requests.Session()
        self.signed_in = self.http.post(
            f"{self.url}/sign-in", {"key": client.key}, headers={"X-CSRF-Token": "signing-in"}
        )
        assert self.signed_in.ok, self.signed_in.text
        self.proof = re.search(r'name="proof" content="(\w+)"', self.http.get(f"{self.url}/new-pipeline").text)[1]

    def request(self, method, path, data=None, headers=None, **options):
        headers = {"X-CSRF-Token": self.proof} | (headers or {})
        return self.http.request(method, self.url + path, data=data, headers=headers, timeout=120, **options)

    def get(self, path, **query):
        reply = self.request("GET", path, params=query)
        assert reply.ok, reply.text
        return reply.text

    def post(self, path, **fields):
        reply = self.request("POST", path, fields)
        assert reply.ok, reply.text
        return reply.json()

    def upload(self, slug, name, content, **options):
        """The lines of the import's progress."""
        reply = self.request("POST", f"/pipelines/{slug}/import", content, params={"name": name, **options})
        assert reply.ok, reply.text
        return [json.loads(line) for line in reply.text.splitlines()]
