"""What server/transport/waitress uses of waitress beyond its documented interface."""

import inspect
from importlib.metadata import requires, version

import pytest
from packaging.requirements import Requirement
from waitress import channel, parser, server, task, trigger, wasyncore

USED = {
    channel.HTTPChannel: "parser_class task_class requests total_outbufs_len readable writable "
    "adj send write_soon handle_close server current_outbuf_count",
    parser.HTTPRequestParser: "received close error completed expect_continue body_bytes_received "
    "body_rcv headers",
    server.TcpWSGIServer: "channel_class active_channels task_dispatcher trigger",
    task.WSGITask: "get_environment request service channel write close_on_finish",
    task.ThreadedTaskDispatcher: "add_task",
    trigger.trigger: "pull_trigger",
}
CURE = "waitress has changed: adapt server/transport/waitress before allowing this version."


@pytest.mark.parametrize("owner", USED)
def test_the_private_attributes_are_where_they_were(owner):
    bases = [base for base in owner.__mro__ if base.__module__.startswith("waitress")]
    source = "".join(map(inspect.getsource, bases))
    names = USED[owner].split()
    missing = [
        name for name in names if not hasattr(owner, name) and f"self.{name} =" not in source
    ]
    assert not missing, CURE


def test_the_private_functions_are_where_they_were():
    assert {"_dispatcher", "map"} <= set(inspect.signature(server.create_server).parameters), CURE
    assert all(hasattr(wasyncore, name) for name in ("read", "write", "close_all")), CURE


def test_only_the_tested_series_can_be_installed():
    (allowed,) = [
        r.specifier for r in map(Requirement, requires("ct2serve")) if r.name == "waitress"
    ]
    major, minor, _ = version("waitress").split(".")
    assert version("waitress") in allowed and f"{major}.{int(minor) + 1}" not in allowed
