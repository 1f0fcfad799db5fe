"""Opens a hand-written program in the process of its library."""

import pkgutil

from crossbayes.backends.ports import Port, PortModel
from crossbayes.backends.protocol import Notify

_CLASSES = {
    "pymc": "crossbayes.backends.pymc.port:PyMCPort",
    "numpyro": "crossbayes.backends.numpyro.port:NumPyroPort",
    "stan": "crossbayes.backends.stan.hand_written.port:StanPort",
}


def opened(port: Port, notify: Notify) -> PortModel:
    return pkgutil.resolve_name(_CLASSES[port.library]).of(port, notify)
