"""Where the installed opsmith came from, so that a new library can ask for the same one."""

from __future__ import annotations

import json
from dataclasses import dataclass
from importlib import metadata
from urllib.parse import urlsplit


@dataclass(frozen=True)
class Origin:
    release: str
    """What to ask an index for."""
    requirement: str | None
    """What would install it on another machine. None if it came from a file or folder here."""
    is_built: bool = False
    """Whether `requirement` gives a wheel, as against sources."""

    @property
    def is_index(self) -> bool:
        return self.requirement == self.release

    @staticmethod
    def of(distribution: metadata.Distribution) -> Origin:
        release = f"opsmith~={distribution.version}"
        # An installer writes this for anything that it did not find by name.
        record = json.loads(distribution.read_text("direct_url.json") or "{}")
        if not record:
            return Origin(release, release, is_built=True)
        url = record["url"]
        if urlsplit(url).scheme == "file":
            return Origin(release, None)
        if vcs := record.get("vcs_info"):
            return Origin(release, f"opsmith @ {vcs['vcs']}+{url}@{vcs['commit_id']}")
        return Origin(release, f"opsmith @ {url}", is_built=urlsplit(url).path.endswith(".whl"))
