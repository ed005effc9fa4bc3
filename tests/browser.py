"""Finds Chromium."""

import shutil

# The headless shell has the same engine, and takes a fraction of the CPU time.
CHROMIUM_PATH = shutil.which("chromium-headless-shell") or shutil.which("chromium")
