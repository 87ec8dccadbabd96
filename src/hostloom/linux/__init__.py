"""States and facts for Linux hosts, which need only `sh` and the usual tools.

They are written on hostloom's public interface alone, as a user's own would be.
"""

from hostloom.linux.facts import Disks, Filesystem, Listener, Listeners, OsRelease, Uptime
from hostloom.linux.files.edits import Line
from hostloom.linux.files.states import Directory, File, Link
from hostloom.linux.keys import AuthorizedKeys
from hostloom.linux.packages.states import Package, Packages
from hostloom.linux.packages.versions import Version
from hostloom.linux.services import Service, Services, Unit
from hostloom.linux.users import Account, User, Users

__all__ = [
    "Account",
    "AuthorizedKeys",
    "Directory",
    "Disks",
    "File",
    "Filesystem",
    "Line",
    "Link",
    "Listener",
    "Listeners",
    "OsRelease",
    "Package",
    "Packages",
    "Service",
    "Services",
    "Unit",
    "Uptime",
    "User",
    "Users",
    "Version",
]
