import pytest

from tests.cluster.helm import Helm
from tests.cluster.programs import conda


@pytest.fixture(scope="session")
async def helm(tmp_path_factory):
    return Helm(await conda("kubernetes-helm=4", "helm"), tmp_path_factory.mktemp("helm"))
