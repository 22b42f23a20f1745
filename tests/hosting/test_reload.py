import pytest

from ct2serve.errors import ConfigError, ModelUnavailable, NotFound
from ct2serve.hosting.lifecycle import Host, State
from ct2serve.hosting.resources.cores import CoreBudget, Width
from ct2serve.service import Service
from tests.fakes import FakeLoader, Turnstile, echo, in_background, run_jobs, shout
from tests.servers import eventually, write_config


def on_load(name, placement):
    if name == "broken":
        raise RuntimeError("junk weights")


@pytest.fixture
def engine():
    return Turnstile(echo)


@pytest.fixture
def configure(tmp_path):
    def write(server=None, **sources):
        models = {name: {"hub": f"fake/{source}"} for name, source in sources.items()}
        return write_config(tmp_path, {"server": server, "models": models})

    return write


@pytest.fixture
def service(configure, engine):
    loader = FakeLoader({"echo": echo, "shout": shout, "held": engine, "broken": echo}, on_load)
    file = configure(same="echo", edited="held", dropped="echo")
    with Service(file, host=Host(loader, CoreBudget(8))) as service:
        for model in service.registry:
            model.load()
        yield service
        engine.open()


def test_only_what_changed_is_touched_and_running_work_ends_on_the_old_model(
    service, configure, engine
):
    same, old = service.registry.find("same"), service.registry.find("edited")
    running = in_background(run_jobs, service, ["old"], "edited")
    engine.next_batch()
    configure({"port": 1, "queue_timeout": 7}, new="echo", same="echo", edited="shout")
    assert service.reload() == {
        "added": ["new"],
        "changed": ["edited"],
        "removed": ["dropped"],
        "unchanged": ["same"],
        "needs_restart": ["port"],
    }
    assert service.registry.find("same") is same
    assert service.registry.find("edited").state is State.READY
    assert run_jobs(service, ["new"], "edited") == ["NEW"]
    assert (service.config.server.port, service.config.server.queue_timeout) == (5000, 7)
    with pytest.raises(NotFound):
        service.registry.find("dropped")
    engine.open()
    assert running.result() == ["old"]
    eventually(lambda: old.state is State.UNLOADED)


def test_new_models_are_judged_by_the_new_memory_limit(service, configure):
    configure({"memory_limit": "1MB"}, same="echo")
    service.reload()
    configure({"memory_limit": "1TB"}, same="echo", new="echo")
    assert service.reload()["added"] == ["new"]


@pytest.mark.parametrize("error", [ConfigError, ModelUnavailable])
def test_a_bad_file_or_a_model_that_cannot_load_changes_nothing(service, configure, error):
    before = list(service.registry), service.config
    configure(
        {"prot": 1} if error is ConfigError else {"queue_timeout": 7}, a="echo", edited="broken"
    )
    with pytest.raises(error):
        service.reload()
    assert (list(service.registry), service.config) == before
    assert all(model.state is State.READY for model in service.registry)


def test_a_failed_reload_leaves_the_core_budget_as_it_was(tmp_path):
    def configure(hub, **keys):
        return write_config(tmp_path, {"models": {"wide": {"hub": hub, "device": "cpu"} | keys}})

    cores = CoreBudget(4)
    file = configure("fake/echo", decoding={"beam_size": 4})
    with Service(file, host=Host(FakeLoader(echo, on_load), cores)) as service:
        service.load_model("wide")
        configure("fake/broken")
        with pytest.raises(ModelUnavailable):
            service.reload()
        # The running model still has all the helper threads, so another must be narrow.
        assert cores.assign("other", None, None, Width.WIDE) == (4, 1)
