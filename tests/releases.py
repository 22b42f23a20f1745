"""What released versions wrote. The files must never be made again with newer code."""

from pathlib import Path

RELEASE = Path(__file__).parent / "fixtures" / "releases" / "345bbcf"
