"""Buckets in S3 and its compatibles, Google Cloud Storage and Azure Blob Storage."""

from freshdex.sources.objects.azure import AzureBlobSource
from freshdex.sources.objects.gcs import GcsSource
from freshdex.sources.objects.s3 import S3Source
from freshdex.sources.objects.settings import AzureBlobSettings, GcsSettings, S3Settings

__all__ = ["AzureBlobSettings", "AzureBlobSource", "GcsSettings", "GcsSource", "S3Settings", "S3Source"]
