"""What installing from a checkout needs, beyond `pyproject.toml`."""

import compileall
import os
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from hatchling.metadata.plugin.interface import MetadataHookInterface
from packaging.requirements import Requirement

PACKAGES = Path(__file__).resolve().parent.parent


def locate(text: str) -> str:
    """Point a requirement at its folder, if pip is building and it names a sibling."""
    requirement = Requirement(text)
    folder = PACKAGES / requirement.name
    if 'PIP_BUILD_TRACKER' not in os.environ or not (folder / 'pyproject.toml').is_file():
        return text
    extras = f'[{",".join(sorted(requirement.extras))}]' if requirement.extras else ''
    marker = f' ; {requirement.marker}' if requirement.marker else ''
    return f'{requirement.name}{extras} @ {folder.as_uri()}{marker}'


class Siblings(MetadataHookInterface):
    """Fills in the dynamic dependencies from the hook's own table.

    pip ignores `[tool.uv.sources]`, and would fetch other people's packages of the same names.
    """

    def update(self, metadata: dict[str, Any]) -> None:
        if 'dependencies' in self.config:
            metadata['dependencies'] = [locate(text) for text in self.config['dependencies']]
        if extras := self.config.get('optional-dependencies'):
            metadata['optional-dependencies'] = {name: list(map(locate, texts)) for name, texts in extras.items()}


class Bytecode(BuildHookInterface[Any]):
    """Compiles an editable install, which installers skip.

    Images often set `PYTHONDONTWRITEBYTECODE`, and would compile the sources again at every start.
    """

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == 'editable':
            compileall.compile_dir(Path(self.root, 'pydantic_ai'), quiet=2)
