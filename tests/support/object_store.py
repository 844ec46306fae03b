import os
from unittest import mock

import boto3

from tests.support.client import unique
from tests.support.conditions import wait_for
from tests.support.relay import Relay, free_port, is_listening
from tests.support.site import FITLINE, Process, Site

_KEY, _SECRET, _REGION = "test-key", "a-secret-for-tests-only", "us-east-1"


def with_store(environment, port):
    """With everything that an S3 client might look for given outright, so that it looks nowhere else."""
    return {name: value for name, value in environment.items() if not name.startswith("AWS_")} | {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": _KEY,
        "AWS_SECRET_ACCESS_KEY": _SECRET,
        "AWS_REGION": _REGION,
        "AWS_DEFAULT_REGION": _REGION,
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    }


class ObjectStore:
    """Moto's S3 server, with one bucket. The service reaches it through `relay`; `client` goes straight to it."""

    def __init__(self, folder):
        self.port = free_port()
        self._process = Process(self._command(folder), with_store(os.environ, self.port), folder / "s3.log")
        wait_for(lambda: is_listening(self.port), "the S3 server")
        self.relay = Relay(self.port)
        with self.in_this_process():
            self.client = boto3.Session(_KEY, _SECRET, region_name=_REGION).client(
                "s3", endpoint_url=f"http://127.0.0.1:{self.port}"
            )
        self.bucket = unique("bucket")
        self.client.create_bucket(Bucket=self.bucket)

    def in_this_process(self):
        return mock.patch.dict(os.environ, with_store(os.environ, self.port), clear=True)

    def put(self, key, body):
        self.client.put_object(Bucket=self.bucket, Key=key, Body=body)
        return f"s3://{self.bucket}/{key}"

    def names(self, prefix):
        found = self.client.list_objects_v2(Bucket=self.bucket, Prefix=prefix).get("Contents", [])
        return {entry["Key"].removeprefix(prefix) for entry in found} - {""}

    def close(self):
        self.relay.close()
        self._process.kill()

    def _command(self, _folder):
        return [FITLINE.with_name("moto_server"), "--host", "127.0.0.1", "--port", str(self.port)]


class SeaweedStore(ObjectStore):
    """A store that is fast enough to measure against."""

    def _command(self, folder):
        (files := folder / "seaweed").mkdir()
        servers = ("master", "volume", "filer")
        return [
            *("weed", "server", f"-dir={files}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"),
            *("-s3", f"-s3.port={self.port}", f"-s3.port.grpc={free_port()}", "-s3.port.iceberg=0"),
            *(f"-{server}.{port}={free_port()}" for server in servers for port in ("port", "port.grpc")),
            *("-volume.max=0", "-master.volumeSizeLimitMB=1024"),
        ]


class SiteWithStore(Site):
    """A site whose processes can reach the object store on a loopback port."""

    def __init__(self, store_port, *arguments, **settings):
        super().__init__(*arguments, **settings)
        self._store_port = store_port

    def environment(self, **settings):
        return with_store(super().environment(**settings), self._store_port)
