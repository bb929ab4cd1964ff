"""The ways to advance a flow in time. Each is a class behind the `TimeScheme` protocol."""

from texels.fluid.schemes._central import CentralScheme
from texels.fluid.schemes._linear import LinearScheme
from texels.fluid.schemes._maccormack import MacCormackScheme
from texels.fluid.schemes._protocol import TimeScheme
from texels.runtime import one_of

_SCHEMES: dict[str, TimeScheme] = {
    scheme.name: scheme for scheme in (CentralScheme(), LinearScheme(), MacCormackScheme())
}


def choose_scheme(name: str | None, is_viscous: bool) -> TimeScheme:
    """Give the scheme of this name. The default is accurate with viscosity, and robust without."""
    default = CentralScheme.name if is_viscous else MacCormackScheme.name
    return _SCHEMES[one_of("scheme", name or default, _SCHEMES)]
