"""All that exists only for onmt_server's sake: conf.json, hooks, source features, alignments.

Other packages use these names alone.
"""

from ct2serve.opennmt.conf_json import read_conf_json
from ct2serve.opennmt.differences import compatibility
from ct2serve.opennmt.translation import translate_as_given

__all__ = ["compatibility", "read_conf_json", "translate_as_given"]
