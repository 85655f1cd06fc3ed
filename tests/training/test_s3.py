"""Against a real SeaweedFS, through a relay that can be made to fail."""

import contextlib
import functools
import http.client
import http.server
import itertools
import json
import subprocess
import threading
import time

import boto3
import botocore.config
import botocore.exceptions
import numpy as np
import pandas as pd
import pytest

from testbed import programs
from tests.runtime.ranks import free_port
from tests.training.forked import xgbctl
from tests.training.kills import RuntimeJob, pausing

KEYS = {"AWS_ACCESS_KEY_ID": "tester", "AWS_SECRET_ACCESS_KEY": "not-a-secret"}
_BUCKETS = (f"bucket-{number}" for number in itertools.count())


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("seaweedfs")
    key, secret = KEYS.values()
    credentials = [{"accessKey": key, "secretKey": secret}]
    identity = {"name": key, "credentials": credentials, "actions": ["Admin"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    parts = ("master", "volume", "filer", "s3")
    ports = {f"{part}.port{grpc}": free_port() for part in parts for grpc in ("", ".grpc")}
    command = [
        *(programs.path("weed"), "server", "-s3", "-s3.config=s3.json", f"-dir={folder}"),
        *("-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3.port.iceberg=0", "-master.telemetry=false"),
        *("-volume.max=100", "-master.volumeSizeLimitMB=16", "-master.peers=none"),
        *("-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"),
        *(f"-{flag}={port}" for flag, port in ports.items()),
    ]
    client = boto3.client(
        "s3",
        endpoint_url=f"http://127.0.0.1:{ports['s3.port']}",
        region_name="us-east-1",
        aws_access_key_id=key,
        aws_secret_access_key=secret,
        config=botocore.config.Config(retries={"total_max_attempts": 1}, proxies={}),
    )
    with (folder / "log").open("w") as log:
        process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
    try:
        while True:
            assert process.poll() is None, (folder / "log").read_text()
            with contextlib.suppress(botocore.exceptions.BotoCoreError):
                client.list_buckets()
                break
            time.sleep(0.2)
        yield client, ports["s3.port"]
    finally:
        process.kill()
        process.wait()


class Relay(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def read_body(self):
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = b""
        while True:
            size = self.rfile.readline()
            body += size + self.rfile.read(int(size, 16) + len("\r\n"))
            if not int(size, 16):
                return body

    def relay(self):
        body = self.read_body()
        if status := self.server.fault(self.command, self.path):
            self.send_response_only(status)
            self.send_header("Content-Length", "0")
            self.end_headers()
            return
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.server.real)) as real:
            real.request(self.command, self.path, body, dict(self.headers))
            reply = real.getresponse()
            data = reply.read()
        self.send_response_only(reply.status)
        for name, value in reply.getheaders():
            if name != "Transfer-Encoding":
                self.send_header(name, value)
        if not reply.getheader("Content-Length"):
            self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay


class Bucket:
    def __init__(self, client, relay):
        self.client, self.relay, self.name = client, relay, next(_BUCKETS)
        self.url = f"s3://{self.name}"
        client.create_bucket(Bucket=self.name)

    def put(self, key, body):
        self.client.put_object(Bucket=self.name, Key=key, Body=body)

    def get(self, key):
        return self.client.get_object(Bucket=self.name, Key=key)["Body"].read()

    def names(self, prefix):
        found = self.client.list_objects_v2(Bucket=self.name, Prefix=prefix).get("Contents", [])
        return sorted(filter(None, (item["Key"].removeprefix(prefix) for item in found)))


@pytest.fixture
def bucket(server, monkeypatch, frame):
    client, port = server
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Relay) as relay:
        relay.real, relay.fault = port, lambda method, path: None
        threading.Thread(target=relay.serve_forever, args=[0.01], daemon=True).start()
        settings = {
            "AWS_ENDPOINT_URL_S3": f"http://127.0.0.1:{relay.server_port}",
            "AWS_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        for name, value in (KEYS | settings).items():
            monkeypatch.setenv(name, value)
        bucket = Bucket(client, relay)
        bucket.put("my data/_SUCCESS", b"")
        bucket.put("my data/part=a/0.parquet", frame[:500].to_parquet())
        bucket.put("my data/part=b%2Fc/0.csv", frame[500:].to_csv(index=False).encode())
        bucket.train = f"train --data '{bucket.url}/my data' --label y --output {bucket.url}/model"
        yield bucket
        relay.shutdown()


def test_from_s3_to_s3(group, frame, bucket):
    group(2).succeed(xgbctl(bucket.train))
    assert bucket.names("model/") == ["metrics.json", "model.ubj", "report.html"]
    frame.assign(part=["a"] * 500 + ["b/c"] * 400).to_parquet("local.parquet")
    local = group(2).train("--data local.parquet --label y")
    assert bucket.get("model/model.ubj") == local.bytes
    assert "already holds another run's" in group(2).reject(bucket.train)

    flags = f"--model {bucket.url}/model --data '{bucket.url}/my data/*/?.*'"
    group(2).succeed(xgbctl(f"predict {flags} --output {bucket.url}/out/p.parquet"))
    assert bucket.names("out/") == ["p.parquet"]
    bucket.client.download_file(bucket.name, "out/p.parquet", "p.parquet")
    expected = local.predict(pd.read_parquet("local.parquet"))
    np.testing.assert_allclose(pd.read_parquet("p.parquet").prediction, expected)


def test_a_suspended_job_resumes_from_the_bucket(group, bucket):
    job = RuntimeJob(group(2), functools.partial(pausing, bucket.train, 10), "job").start()
    job.until_report(lambda report: report.progress.round == 10)
    job.ranks[0].terminate()
    assert job.ranks[0].wait(60) == 143
    job.kill(1)
    assert bucket.names("model/checkpoints/") == [
        f"round-{round:09}-job-1-0.checkpoint" for round in (0, 10)
    ]

    job = RuntimeJob(group(2), xgbctl(bucket.train), "job", incarnation=2).start()
    job.succeed()
    assert job.rounds()[0] == 11
    assert bucket.names("model/") == ["metrics.json", "model.ubj", "report.html"]
    resumed = bucket.get("model/model.ubj")
    group(2).succeed(xgbctl(f"{bucket.train} --overwrite"))
    assert bucket.get("model/model.ubj") == resumed


def test_outages_that_outlast_the_clients_own_retries_are_survived(group, bucket):
    ranks = group(1)
    ranks.succeed(xgbctl(bucket.train))
    undisturbed = bucket.get("model/model.ubj")
    reads = itertools.count(1)

    def fault(method, path):
        retried = process.log.with_suffix(".err").read_text()
        # The third read of the Parquet file is of its rows, past its magic and its footer.
        if method == "GET" and path.endswith("0.parquet") and next(reads) >= 3:
            return 503 * ("cannot read" not in retried)
        return 503 * (method == "PUT" and path.endswith(".ubj") and "cannot write" not in retried)

    process = ranks.start(0, xgbctl(f"{bucket.train} --overwrite"))
    bucket.relay.fault = fault
    rank = ranks.wait(process)
    assert (rank.status, rank.err.count("Trying again")) == (0, 2), rank.err
    assert bucket.get("model/model.ubj") == undisturbed


def test_a_half_written_model_does_not_look_whole(group, bucket):
    bucket.relay.fault = lambda method, path: 403 * (method == "PUT" and path.endswith(".html"))
    assert f"cannot write {bucket.url}/model/report.html" in group(2).fail(xgbctl(bucket.train))
    assert "model.ubj" in bucket.names("model/")
    predict = f"predict --model {bucket.url}/model --data '{bucket.url}/my data' --output p.csv"
    assert "holds no finished model" in group(1).reject(predict)

    bucket.relay.fault = lambda method, path: None
    group(1).succeed(xgbctl(bucket.train))
    assert bucket.names("model/") == ["metrics.json", "model.ubj", "report.html"]


def test_lasting_errors_are_not_retried(group, bucket):
    (rank,) = group(1).run(xgbctl(bucket.train), AWS_SECRET_ACCESS_KEY="wrong")
    assert rank.status == 1
    assert f"{bucket.url}/model" in rank.err
    assert "ACCESS_DENIED" in rank.err
    assert "Trying again" not in rank.err
    assert "does not exist" in group(1).reject(f"train --data {bucket.url}/nope --label y")
