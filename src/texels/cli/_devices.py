"""`texels devices`."""

import texels


def devices() -> None:
    """List the devices, and say why a GPU is absent."""
    for device in texels.devices():
        print(f"{device.name:8}{'' if device.available else 'not available: '}{device.detail}")
