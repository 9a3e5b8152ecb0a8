"""`python snapshot.py` loads ./definitions.py as the code server of `dagster dev` does, and prints what it holds.

It runs in the peer's environment too, so it imports nothing of ours.
"""

import json
import os
import runpy
from pathlib import Path

from dagster import serialize_value
from dagster._core.remote_representation.external_data import RepositorySnap

if __name__ == "__main__":
    repository = runpy.run_path(str(Path("definitions.py").absolute()))["defs"].get_repository_def()
    repository.load_all_definitions()
    # The web server asks for a job's own snapshot only when that job is opened.
    snapshot = RepositorySnap.from_def(repository, defer_snapshots=True)
    serialize_value(snapshot)
    print(json.dumps({"assets": len(snapshot.asset_nodes)}), flush=True)
    # A code server stays up, so nobody waits for it to free all this.
    os._exit(0)
