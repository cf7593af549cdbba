"""Runs the image that ./run test-image built, on a read-only root, under either engine."""

import contextlib
import json
import os
import signal
import subprocess

from tests.support.observe import wait_until
from tests.support.processes import run
from tests.support.server_process import PATIENCE_SECONDS


class Docker:
    def __init__(self, image):
        self.image = image
        self.config = json.loads(run("docker", "image", "inspect", image))[0]["Config"]

    def close(self):
        pass

    def shell(self, script):
        return run("docker", "run", "--rm", "--entrypoint=sh", self.image, "-c", script)

    @contextlib.contextmanager
    def start(self, **env):
        options = ["--detach", "--read-only", "--cap-drop=ALL", "--publish=127.0.0.1::50051"]
        options += [f"--env={name}={value}" for name, value in env.items()]
        name = run("docker", "run", *options, self.image).strip()
        try:
            yield DockerContainer(name)
        finally:
            run("docker", "rm", "--force", name)


class DockerContainer:
    def __init__(self, name):
        self._name = name
        self.inside = ["docker", "exec", name]
        self.outside = []

    def address(self):
        return run("docker", "port", self._name, "50051").split()[0]

    def log(self):
        return run("sh", "-c", 'docker logs "$0" 2>&1', self._name)

    def terminate(self):
        run("docker", "kill", "--signal=TERM", self._name)

    def wait(self):
        return int(run("docker", "wait", self._name, timeout=PATIENCE_SECONDS))


class Buildah:
    """`buildah run` in a chroot gives neither a PID 1 nor a read-only root, so this mounts the
    image and makes the namespaces itself, with the image's own user, variables and entry point."""

    def __init__(self, image):
        inspected = json.loads(run("buildah", "inspect", "--type=image", image))
        self.config = inspected["Docker"]["config"]
        self._name = run("buildah", "from", "--pull-never", image).strip()
        self._root = run("buildah", "mount", self._name).strip()

    def close(self):
        run("buildah", "rm", self._name)

    def shell(self, script):
        return run("buildah", "run", self._name, "sh", "-c", script)

    @contextlib.contextmanager
    def start(self, **env):
        variables = [*self.config["Env"], *(f"{name}={value}" for name, value in env.items())]
        enter = ["chroot", f"--userspec={self.config['User']}", self._root, "env", "-i", *variables]
        prepare = (
            'ip link set lo up && mount --bind -o ro "$0" "$0" && mount -t proc proc "$0/proc"'
            ' && mount --rbind /dev "$0/dev" && exec "$@"'
        )
        unshare = ["unshare", "--mount", "--net", "--pid", "--kill-child"]
        command = [*unshare, "sh", "-c", prepare, self._root, *enter, *self.config["Entrypoint"]]
        with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
            container = ChrootContainer(process, enter)
            try:
                yield container
            finally:
                # The change of user undoes --kill-child, so the server is killed by its own id.
                container.send(signal.SIGKILL)
                process.kill()


class ChrootContainer:
    def __init__(self, unshare, enter):
        self._unshare = unshare
        self._log = b""
        os.set_blocking(unshare.stderr.fileno(), False)
        self.outside = ["nsenter", f"--target={unshare.pid}", "--net"]
        # The loader finds a program's libraries through /proc/self, which needs the PID namespace.
        pids = f"--pid=/proc/{unshare.pid}/ns/pid_for_children"
        self.inside = [*self.outside, "--mount", pids, *enter]

    def address(self):
        # In the container's network, but reached only by a server that listens on all addresses.
        return "127.0.0.2:50051"

    def log(self):
        self._log += self._unshare.stderr.read() or b""
        return self._log.decode()

    def send(self, number):
        children = ["ps", "--format=pid=", f"--ppid={self._unshare.pid}"]
        if self._unshare.poll() is None:
            for pid in subprocess.run(children, capture_output=True, check=False).stdout.split():
                os.kill(int(pid), number)

    def terminate(self):
        self.send(signal.SIGTERM)

    def wait(self):
        return self._unshare.wait(PATIENCE_SECONDS)


def await_ready(container):
    wait_until(lambda: "listening on" in container.log())
