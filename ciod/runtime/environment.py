"""The environment variables. They set where and how fast work runs. No model records them."""

from pathlib import Path
from typing import Annotated, Literal

from platformdirs import user_cache_path
from pydantic import AfterValidator, Field, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from ciod.errors import CiodError

DeviceName = Literal["auto", "cpu", "cuda"]
_REQUIREMENTS = {
    "CIOD_DEVICE": "auto, cpu or cuda",
    "CIOD_CACHE_GB": "a number",
    "CIOD_WORKERS": "a whole number above 0",
}


class RuntimeConfig(BaseSettings):
    """The values of the variables. An empty variable counts as unset.

    Attributes:
        cache_directory: The absolute path of the feature cache.
        cache_gigabytes: The size limit of the feature cache. 0 stores nothing.
        device: Where the networks and heads run, unless an argument says otherwise.
        worker_count: The number of worker threads. None selects it by the number of cores.
        scheduler_address: The address of a Dask scheduler. None selects threads.
        data_path: Where this machine keeps the data set that a project's `data.path` names.
        dvc_root: A project's workspace. DVC sets it, also when it runs a stage in a copy.
    """

    model_config = SettingsConfigDict(frozen=True, case_sensitive=True, env_ignore_empty=True)

    cache_directory: Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())] = (
        Field(default_factory=lambda: user_cache_path("ciod") / "features", alias="CIOD_CACHE")
    )
    cache_gigabytes: float = Field(default=10, gt=-1e100, lt=1e100, alias="CIOD_CACHE_GB")
    device: DeviceName = Field(default="auto", alias="CIOD_DEVICE")
    worker_count: int | None = Field(default=None, ge=1, alias="CIOD_WORKERS")
    scheduler_address: str | None = Field(default=None, alias="CIOD_SCHEDULER")
    data_path: str | None = Field(default=None, alias="CIOD_DATA")
    dvc_root: Path = Field(default=Path(), alias="DVC_ROOT")


def read_runtime_config() -> RuntimeConfig:
    """Read the environment. An operation calls this when it starts.

    Raises:
        CiodError: A variable has an invalid value.
    """
    try:
        return RuntimeConfig()
    except ValidationError as error:
        problem = error.errors()[0]
        name, value = str(problem["loc"][0]), problem["input"]
        requirement = _REQUIREMENTS.get(name, "valid text")
        raise CiodError(f"{name} must be {requirement}, not {value!r}.") from None
