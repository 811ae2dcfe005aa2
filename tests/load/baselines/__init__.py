"""What the service is measured against: a PHP-FPM pool, and the usual Flask build of the same job."""

from tests.load.baselines.servers import NAMES, Baseline, baseline

__all__ = ["NAMES", "Baseline", "baseline"]
