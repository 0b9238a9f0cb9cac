"""Runs the benchmarks that need nothing but this checkout. usage: python -m benchmarks [NAME ...]"""

import subprocess
import sys

NAMES = [
    "commands",
    "plan_size",
    "landing",
    "night",
    "simulated",
    "large_repository",
    "many_workers",
    "views",
    "skills",
]

for name in sys.argv[1:] or NAMES:
    print(f"\n== {name} ==", flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
