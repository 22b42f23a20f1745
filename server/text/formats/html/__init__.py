"""HTML and XHTML, as a fragment or a whole page."""

from ct2serve.text.formats.html.attributes import Attributes
from ct2serve.text.formats.html.page import read_file, read_text

__all__ = ["Attributes", "read_file", "read_text"]
