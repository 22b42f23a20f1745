"""What a line end means for the sentence."""

import re

from ct2serve.text.markup.passages import LINE_BREAKS

# A line end before a blank line, a list item, a heading, a quotation or a table row.
_PARAGRAPH_BREAKS = re.compile(
    r"(?:\n|\r(?!\n))(?=[ \t]*+(?:[\r\n#>|]|(?:[-*•]|\d{1,3}[.)]) ))\s*+"
)


def breaks(join_lines: bool) -> re.Pattern[str]:
    """Where sentences end in text whose line ends count, or in hard-wrapped text."""
    return _PARAGRAPH_BREAKS if join_lines else LINE_BREAKS
