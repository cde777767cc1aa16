"""What a server says about a version that is to be exported."""

from typing import Annotated, Any

from pydantic import BaseModel, Field, StringConstraints

ADAPTER_CONFIG, ADAPTER_WEIGHTS = "adapter_config.json", "adapter_model.safetensors"
BASE_FOLDER = "base"

# These become names of files on the machine that exports, so they cannot lead out of a folder.
_PLAIN = r"\w[\w.-]*"


class Manifest(BaseModel):
    """What a version is made of, and the formats that it can be exported in."""

    pipeline: Annotated[str, StringConstraints(pattern=f"^{_PLAIN}$")]
    version: int
    base_model: str
    base_revision: str
    base_is_local: bool  # No hub has it, so any of its files that an export needs are among `files`.
    rendering: int
    formats: Annotated[list[str], Field(min_length=1)]  # The first is the default.
    adapter_config: dict[str, Any]  # Empty where the version is a whole model.
    files: dict[Annotated[str, StringConstraints(pattern=f"^({BASE_FOLDER}/)?{_PLAIN}$")], int]  # With their bytes.
    warnings: list[str]

    @property
    def name(self) -> str:
        return f"{self.pipeline}-v{self.version}"
