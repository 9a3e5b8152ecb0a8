"""`python peak.py <command>` runs the command, then prints its seconds and peak resident memory as a JSON line.

A process of its own, because on Linux a child's peak starts at its parent's, and the benchmark itself grows large.
"""

import json
import resource
import subprocess
import sys
import time

if __name__ == "__main__":
    start = time.perf_counter()
    status = subprocess.call(sys.argv[1:])
    seconds = time.perf_counter() - start
    unit = 1 if sys.platform == "darwin" else 1024
    print(json.dumps({"seconds": seconds, "peak_bytes": resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * unit}))
    sys.exit(status)
