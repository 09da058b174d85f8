"""This tree's timing harness, loaded by its path.

The gate runs it beside an older fastreg, and adelie's interpreter has no fastreg at all.
"""

from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path

_spec = spec_from_file_location("timing", Path(__file__).parents[1] / "fastreg/_compare/timing.py")
timing = module_from_spec(_spec)
_spec.loader.exec_module(timing)
