import dask
import matplotlib
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick",
    max_examples=12,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")
dask.config.set(scheduler="synchronous")
matplotlib.use("agg")
