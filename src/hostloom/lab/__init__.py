"""Simulated hosts that speak real SSH on 127.0.0.1, for demos and for testing jobs."""

from hostloom.lab.answers import Reply
from hostloom.lab.devices.device import LabDevice
from hostloom.lab.faults import Fault
from hostloom.lab.host import LabHost
from hostloom.lab.lab import Lab
from hostloom.lab.process import LabProcess

__all__ = ["Fault", "Lab", "LabDevice", "LabHost", "LabProcess", "Reply"]
