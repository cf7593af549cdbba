"""Acts inside the minimal Debian 12 of the `root` fixture."""

from tests.support.manuals import blocks
from tests.support.processes import run

# The loader finds a program's own folder through /proc. The mounts end with the command.
ENTER = """mount -t proc proc "$0/proc" && mount --rbind /dev "$0/dev" &&
exec chroot --userspec=nobody:nogroup "$0" "$@"
"""


def as_nobody(root):
    """The prefix of a command that runs there without privileges."""
    return ["unshare", "--mount", "sh", "-c", ENTER, root]


def apt_install(root, *packages):
    run("chroot", root, "apt-get", "update")
    run("chroot", root, "apt-get", "install", "-y", "--no-install-recommends", *packages)


def assert_runs_the_readmes_example(*python):
    example = blocks("../README.md", "python")[0]
    assert run(*python, "-c", example).split() == example.rpartition("#")[2].split()
