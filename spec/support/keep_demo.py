"""Runs a demo, and keeps its temporary directory for a spec to look into: keep_demo.py DEMO ARGUMENT..."""
import contextlib
import os
import runpy
import sys
import tempfile

tempfile.TemporaryDirectory = lambda **options: contextlib.nullcontext(tempfile.mkdtemp(**options))
del sys.argv[0]
sys.path[0] = os.path.dirname(sys.argv[0])
runpy.run_path(sys.argv[0], run_name="__main__")
