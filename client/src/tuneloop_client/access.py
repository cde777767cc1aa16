"""Keys, and the aliases by which apps reach a version."""

from collections.abc import Sequence

from tuneloop_client import types
from tuneloop_client._api import Resource, a_name, an_id, given
from tuneloop_client._steps import D, Steps, operation
from tuneloop_client.arguments import Scope

_KEYS = "/api/keys"
_ALIASES = "/api/inference/aliases"


class Keys(Resource[D]):
    """These need an `admin` key."""

    @operation
    def create(
        self, name: str, scopes: Sequence[Scope] = ("inference",), *, workspace: str | None = None
    ) -> Steps[types.NewKey]:
        """`secret` is the key itself, and is never shown again."""
        return self._api.call("POST", _KEYS, given(name=name, scopes=scopes, workspace=workspace))

    @operation
    def list(self) -> Steps[Sequence[types.Key]]:
        return self._api.get(_KEYS, "keys")

    @operation
    def revoke(self, key_id: str) -> Steps[types.Key]:
        return self._api.call("DELETE", f"{_KEYS}/{an_id(key_id)}", part="key")


class Aliases(Resource[D]):
    @operation
    def list(self) -> Steps[Sequence[types.Alias]]:
        return self._api.get(_ALIASES, "aliases")

    @operation
    def set(self, name: str, deployment_id: str, *, origin: str | None = None) -> Steps[types.Alias]:
        """Points a model name at a version's deployment. The reply has the previous target."""
        # Not repeatable: a second time would forget that target.
        body = given(target_inference_id=deployment_id, origin=origin)
        return self._api.call("PUT", f"{_ALIASES}/{a_name(name)}", body, part="alias")

    @operation
    def delete(self, name: str) -> Steps[types.Deleted]:
        return self._api.call("DELETE", f"{_ALIASES}/{a_name(name)}")
