"""Real servers for the tests, each started on loopback and stopped again."""

import contextlib
import getpass
import json
import os
import shutil
import socket
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

import pytest

# Where scripts/setup.sh puts programs from conda-forge, and where Debian puts daemons.
SEARCH_PATH = os.pathsep.join([os.environ["PATH"], f"{sys.prefix}/tools/bin", "/usr/sbin", "/sbin"])


def program(name):
    found = shutil.which(name, path=SEARCH_PATH)
    if not found:
        pytest.skip(f"{name} is not installed")
    return found


def wait_until(holds, what, seconds=90):
    deadline = time.monotonic() + seconds
    while not holds():
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.02)


def free_ports(count):
    with contextlib.ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [each.getsockname()[1] for each in sockets]


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextlib.contextmanager
def daemon(argv, folder, **options):
    with open(folder / "output.log", "w") as log:
        process = subprocess.Popen(argv, cwd=folder, stdout=log, stderr=log, **options)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


NGINX_CONF = """
daemon off; master_process off; pid nginx.pid; error_log stderr;
events {{}}
http {{
  access_log access.log;
  client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp;
  uwsgi_temp_path tmp; scgi_temp_path tmp;
  server {{
    listen 127.0.0.1:{port};
    root files;
    dav_methods PUT; create_full_put_path on; client_max_body_size 0;
    auth_basic cache; auth_basic_user_file users;
  }}
}}
"""


@contextlib.contextmanager
def nginx(folder, password):
    """Yields the address of a WebDAV folder, with the credentials in it."""
    (port,) = free_ports(1)
    (folder / "nginx.conf").write_text(NGINX_CONF.format(port=port))
    (folder / "users").write_text(f"team:{{PLAIN}}{password}\n")
    with daemon([program("nginx"), "-p", folder, "-c", "nginx.conf", "-e", "stderr"], folder):
        wait_until(lambda: listens(port), "nginx")
        yield f"http://team:{password}@127.0.0.1:{port}/cache"


@contextlib.contextmanager
def seaweedfs(folder, secret):
    """Yields the variables that reach an S3 server with a bucket named `team`."""
    keys = [{"accessKey": "team", "secretKey": secret}]
    identity = {"name": "team", "credentials": keys, "actions": ["Read", "Write", "List"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    parts = ("master", "volume", "filer", "s3")
    names = [f"{part}.port{kind}" for part in parts for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    argv = [program("weed"), "server", "-s3", "-s3.config=s3.json", "-ip=127.0.0.1", "-dir=."]
    argv += ["-master.telemetry=false", "-master.peers=none", "-s3.port.iceberg=0"]
    argv += ["-master.volumeSizeLimitMB=64", "-volume.max=32", "-volume.minFreeSpace=0"]
    argv += ["-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"]
    argv += [f"-{name}={port}" for name, port in ports.items()]
    # A new master pauses before it makes a second volume.
    with daemon(argv, folder, env={"WEED_MASTER_VOLUME_GROWTH_COPY_1": "1"}):
        wait_until(lambda: listens(ports["s3.port"]), "SeaweedFS")
        url = f"http://127.0.0.1:{ports['filer.port']}/buckets/team/first"
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        direct.open(urllib.request.Request(url, b"makes the bucket" * 999, method="PUT")).close()
        endpoint = f"http://127.0.0.1:{ports['s3.port']}"
        # The gateway's first write can take longer than torchkiln waits for a cache.
        put = [program("curl"), "-fsS", "--retry", "5", "--noproxy", "*", "-XPUT", "-dsecond"]
        put += ["--aws-sigv4", "aws:amz:us-east-1:s3", "--user", f"team:{secret}"]
        put += ["-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD", f"{endpoint}/team/second"]
        subprocess.run(put, check=True)
        yield {
            "AWS_ENDPOINT_URL_S3": endpoint,
            "AWS_ACCESS_KEY_ID": "team",
            "AWS_SECRET_ACCESS_KEY": secret,
            "AWS_SESSION_TOKEN": "",
        }
    for part in parts:  # It has no option for where these go.
        Path(f"/tmp/seaweedfs-{part}-grpc-{ports[f'{part}.port.grpc']}.sock").unlink(
            missing_ok=True
        )


SLURM_CONF = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmUser={user}
AuthInfo=socket={folder}/munge.sock
StateSaveLocation={folder}
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdSpoolDir={folder}/%n
SlurmdPidFile={folder}/%n.pid
SlurmdParameters=config_overrides
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
MessageTimeout=4
MailProg=/bin/true
NodeName=n[1-2] NodeHostname={host} NodeAddr=127.0.0.1 Port=[17001-17002] CPUs=2 RealMemory=4000
PartitionName=build Nodes=n[1-2] Default=YES
"""

# Slurm resolves no address on a machine that has only 127.0.0.1.
SLURM_START = """
ip link set lo up && ip address add 127.0.0.2/8 dev lo
mungekey --create --keyfile=munge.key
munged --force --key-file=munge.key --socket=munge.sock --pid-file=munge.pid \
  --seed-file=munge.seed --log-file=munge.log
slurmctld -D &
mkdir n1 n2
slurmd -D -N n1 &
slurmd -D -N n2 &
touch started
wait
"""


class Slurm:
    """Two nodes in a network and a process namespace of their own, which end with the test."""

    def __init__(self, folder, holder):
        self.folder = folder
        self.env = {"SLURM_CONF": str(folder / "slurm.conf")}
        self.spaces = Path(f"/proc/{holder.pid}/ns")
        self.enter = [program("nsenter"), f"--net={self.spaces / 'net'}"]

    def __call__(self, *argv):
        env = {**os.environ, **self.env}
        return subprocess.run([*self.enter, *argv], env=env, capture_output=True, text=True).stdout

    def kill_slurmd(self, node):
        pid = (self.folder / f"{node}.pid").read_text().strip()
        self(f"--pid={self.spaces / 'pid_for_children'}", "sh", "-c", f"kill -9 {pid}")


@contextlib.contextmanager
def slurm(folder):
    for name in ("slurmctld", "slurmd", "srun", "munged", "ip"):
        program(name)
    unshare = [program("unshare"), "--net", "--pid", "--mount-proc", "--kill-child"]
    if subprocess.run([*unshare, "true"], capture_output=True).returncode != 0:
        pytest.skip("a private Slurm cluster needs root and namespaces")
    host = socket.gethostname().split(".")[0]
    conf = folder / "slurm.conf"
    conf.write_text(SLURM_CONF.format(folder=folder, host=host, user=getpass.getuser()))
    env = {"PATH": SEARCH_PATH, "SLURM_CONF": str(conf)}
    with daemon([*unshare, "sh", "-ec", SLURM_START], folder, env=env) as holder:
        wait_until((folder / "started").exists, "the daemons")
        cluster = Slurm(folder, holder)
        wait_until(lambda: cluster("sinfo", "-h", "-o", "%D %T") == "2 idle\n", "both nodes")
        yield cluster
