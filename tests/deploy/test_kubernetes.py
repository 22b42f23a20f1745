"""The manifests against Kubernetes' schemas, the image and the server. No cluster is involved."""

import re
from pathlib import Path

import kubernetes_validate
import pytest
import yaml

from ct2serve.workflows.loading import read_config
from tests.fakes import fake_service
from tests.servers import eventually, serve

DEPLOY = Path(__file__).parents[2] / "deploy"
BASE, GPU = DEPLOY / "kubernetes" / "base", DEPLOY / "kubernetes" / "gpu"


def objects(folder):
    """Its own resources and patches."""
    listing = yaml.safe_load((folder / "kustomization.yaml").read_text())
    names = [*listing["resources"], *(patch["path"] for patch in listing.get("patches", ()))]
    files = [folder / name for name in names if not (folder / name).is_dir()]
    return [one for file in files for one in yaml.safe_load_all(file.read_text())]


def pod(folder):
    spec = objects(folder)[0]["spec"]["template"]["spec"]
    return spec, spec["containers"][0]


def gibibytes(quantity):
    return int(quantity.removesuffix("Gi")) * 2**30


@pytest.mark.parametrize("version", ["1.30", "1.35"])
def test_every_object_fits_the_strict_schema(version):
    found = [*objects(BASE), *objects(GPU)]
    assert {one["kind"] for one in found} == {"StatefulSet", "Service"}
    for one in found:
        kubernetes_validate.validate(one, version, strict=True)
    found[0]["spec"]["template"]["spec"]["terminationGracePeriod"] = 40
    with pytest.raises(kubernetes_validate.ValidationError):
        kubernetes_validate.validate(found[0], version, strict=True)


@pytest.mark.parametrize("folder", [BASE, GPU], ids=["base", "gpu"])
def test_the_configuration_fits_its_pod(folder):
    server = read_config(folder / "ct2serve.yaml").server
    spec, container = pod(BASE)
    pause = int(container["lifecycle"]["preStop"]["exec"]["command"][1])
    assert pause + server.drain_timeout < spec["terminationGracePeriodSeconds"]
    assert server.memory_limit < gibibytes(pod(folder)[1]["resources"]["limits"]["memory"])
    _, data = objects(BASE)[0]["spec"]["volumeClaimTemplates"]
    assert server.max_jobs_size < gibibytes(data["spec"]["resources"]["requests"]["storage"])


def test_all_that_the_image_keeps_is_on_a_claimed_volume():
    claims = {one["metadata"]["name"] for one in objects(BASE)[0]["spec"]["volumeClaimTemplates"]}
    mounts = [one["mountPath"] for one in pod(BASE)[1]["volumeMounts"] if one["name"] in claims]
    image = (DEPLOY / "Dockerfile").read_text()
    for variable in ("CT2SERVE_CACHE", "CT2SERVE_DATA", "HF_HOME", "CUDA_CACHE_PATH"):
        assert any(map(Path(re.search(rf"{variable}=(\S+)", image)[1]).is_relative_to, mounts))
    assert f"EXPOSE {pod(BASE)[1]['ports'][0]['containerPort']}\n" in image


def test_the_probes_need_no_key_and_only_readiness_fails_in_a_drain():
    def statuses():
        probes = [pod(BASE)[1][f"{kind}Probe"] for kind in ("startup", "liveness", "readiness")]
        return [server.get(probe["httpGet"]["path"]).status_code for probe in probes]

    with serve(fake_service(server={"api_keys": ["key"]})) as server:
        eventually(lambda: statuses() == [200, 200, 200])
        server.service.drain(1)
        assert statuses() == [200, 200, 503]
