import json

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from freshdex.errors import SourceUnavailableError
from freshdex.sources import source_class
from freshdex.testing.conformance import SourceConformance, listing
from tests.stores.peers import AZURE_KEY


def source(table):
    cls = source_class(table["kind"])
    return cls(cls.settings_class(**table))


class Subject:
    def __init__(self, store, table, cut_off):
        self.table = table
        self.source = source(table)
        self.put, self.delete, self.cut_off = store.put, store.delete, cut_off


class ObjectConformance(SourceConformance):
    many = 1100

    @pytest.mark.parametrize(
        ("prefix", "expected"),
        [
            ("kb/", {"kb/2025/a.md", "kb/2026.md", "kb/2026/a.md"}),
            ("kb", {"kb.md", "kb/2025/a.md", "kb/2026.md", "kb/2026/a.md", "kb2/a.md"}),
            ("kb/2026", {"kb/2026.md", "kb/2026/a.md"}),
            ("é +%20/", {"é +%20/a.md"}),
            ("none/", set()),
        ],
    )
    async def test_a_prefix_is_plain_text(self, subject, prefix, expected):
        keys = ["a.md", "kb.md", "kb/2025/a.md", "kb/2026.md", "kb/2026/a.md", "kb2/a.md", "kb/a.png", "é +%20/a.md"]
        for key in keys:
            await subject.put(key, "text")
        narrowed = source(subject.table | {"prefix": prefix})
        await narrowed.check()
        assert (await listing(narrowed)).keys() == expected
        assert {key for key in keys if await narrowed.fetch(key)} == expected

    async def test_folder_markers_and_empty_objects_are_no_documents(self, subject):
        for key, text in {"notes.md/": "", "notes.md/a.md": "text", "empty.md": ""}.items():
            await subject.put(key, text)
        assert (await listing(subject.source)).keys() == {"notes.md/a.md"}
        for key in ("notes.md", "notes.md/", "empty.md"):
            assert await subject.source.fetch(key) is None

    async def test_a_missing_bucket_is_no_absence(self, subject):
        name = "container" if "container" in subject.table else "bucket"
        with pytest.raises(SourceUnavailableError):
            await source(subject.table | {name: "missing"}).fetch("a.md")


class TestS3(ObjectConformance):
    @pytest.fixture
    def subject(self, bucket):
        async def remove():
            await bucket.delete("a.md")
            await bucket.client.delete_bucket(Bucket=bucket.name)

        return Subject(bucket, bucket.table, remove)

    async def test_a_wrong_key_is_no_absence(self, subject):
        with pytest.raises(SourceUnavailableError, match="SignatureDoesNotMatch"):
            await source(subject.table | {"secret_access_key": "wrong"}).fetch("a.md")


class TestGcs(ObjectConformance):
    """MinIO stands in for the XML API of Cloud Storage. It takes no OAuth token, so the bucket is public."""

    @pytest.fixture
    async def subject(self, bucket, tmp_path):
        key = rsa.generate_private_key(65537, 2048).private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
        account = {"private_key": key.decode(), "private_key_id": "1", "client_email": "test", "disable_oauth": True}
        (file := tmp_path / "account.json").write_text(json.dumps(account))
        resources = [f"arn:aws:s3:::{bucket.name}", f"arn:aws:s3:::{bucket.name}/*"]
        rule = {"Effect": "Allow", "Principal": "*", "Action": ["s3:GetObject", "s3:ListBucket"], "Resource": resources}
        policy = json.dumps({"Version": "2012-10-17", "Statement": [rule]})
        await bucket.client.put_bucket_policy(Bucket=bucket.name, Policy=policy)
        table = {"kind": "gcs", "bucket": bucket.name, "endpoint": bucket.endpoint, "service_account_file": file}
        return Subject(bucket, table, lambda: bucket.client.delete_bucket_policy(Bucket=bucket.name))


class TestAzureBlob(ObjectConformance):
    many = 5100
    # Azurite stores a backslash as a slash.
    awkward_names = tuple(name.replace("\\", "") for name in SourceConformance.awkward_names)

    @pytest.fixture
    def subject(self, container):
        return Subject(container, container.table | {"account_key": AZURE_KEY}, container.remove)

    async def test_a_sas_token_reads_and_a_wrong_one_is_no_absence(self, container):
        await container.put("a.md", "text")
        assert (await source(container.table | {"sas_token": container.sas}).fetch("a.md")).content == b"text"
        with pytest.raises(SourceUnavailableError, match="403"):
            await source(container.table | {"sas_token": container.sas.replace("2099", "2098")}).fetch("a.md")


async def test_a_double_slash_fails_only_the_listings_that_meet_it(moto_bucket):
    """MinIO does not store such a key."""
    for key in ("kb/a.md", "logs//b.txt"):
        await moto_bucket.put(key, "text")
    whole = source(moto_bucket.table)
    with pytest.raises(SourceUnavailableError, match=r"logs//b\.txt"):
        await listing(whole)
    await whole.check()
    assert (await whole.fetch("kb/a.md")).content == b"text"
    assert (await listing(source(moto_bucket.table | {"prefix": "kb"}))).keys() == {"kb/a.md"}
