"""Every group, in the order of running and of the report."""

from .features import FEATURES
from .headline import HEADLINE, SERVICES
from .sweeps import SWEEPS

GROUPS = {**HEADLINE, **SERVICES, **SWEEPS, **FEATURES}
WITH_LONG_RUNS = {*HEADLINE, *SERVICES}
