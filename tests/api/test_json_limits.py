"""A body of very many lists and objects would hold the GIL for seconds while it is parsed."""

import json

from ct2serve.api.protocol import MAX_JSON_CONTAINERS
from tests.fakes import fake_service
from tests.servers import serve


def test_lists_and_objects_are_counted_but_not_brackets_in_strings():
    def post(extra):
        body = json.dumps({"text": "a", "target": "de", "extra": extra})
        return server.post("/v1/translate", data=body)

    with serve(fake_service()) as server:
        refused = post([{}] * (MAX_JSON_CONTAINERS - 1))
        assert refused.status_code == 413
        assert "300,000 JSON lists and objects" in refused.text
        for parsed in ([{}] * (MAX_JSON_CONTAINERS - 2), '\\"[{' * MAX_JSON_CONTAINERS):
            assert "extra" in post(parsed).text
