"""States for network devices. They need hostloom's `network` extra."""

from hostloom.network.device_config import DeviceConfig, RunningConfig

__all__ = ["DeviceConfig", "RunningConfig"]
