import pytest

from ciod.cli import server
from ciod.server import ServerConfig


@pytest.fixture
def served_configs(monkeypatch):
    """The configuration of each `ciod serve`, which starts no server."""
    configs = []
    monkeypatch.setitem(vars(server), "serve_model", lambda _, config: configs.append(config))
    for name in ("CIOD_TOKEN", "LABEL_STUDIO_URL", "LABEL_STUDIO_API_KEY"):
        monkeypatch.delenv(name, raising=False)
    return configs


def test_another_host_requires_a_token(run_cli, served_configs, monkeypatch):
    command = "serve", "model", "--host", "0.0.0.0"
    assert "CIOD_TOKEN" in run_cli(*command, expect_success=False).stderr
    assert not served_configs
    monkeypatch.setenv("CIOD_TOKEN", token := "0123456789abcdef")
    run_cli(*command)
    assert served_configs[0].token == token


def test_the_options_of_detect_are_passed_on(run_cli, served_configs):
    run_cli("serve", "model", "--classes", "a,b", "--proposals", "none")
    (config,) = served_configs
    assert (config.host, config.label_studio_url) == (ServerConfig.host, None)
    assert config.settings == {"proposals.source": "none"}
    assert config.detect_options["classes"] == ["a", "b"]
    assert config.detect_options["min_score"] is None  # the model's calibrated thresholds apply
