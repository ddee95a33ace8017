"""Reads an SQS queue."""

import re
from collections.abc import AsyncGenerator

from aiobotocore.config import AioConfig
from aiobotocore.session import get_session
from aiohttp import ClientError as HttpError
from botocore.exceptions import BotoCoreError, ClientError
from yarl import URL

from freshdex.errors import SourceUnavailableError, describe
from freshdex.sources.objects.settings import S3Settings, SqsSettings

_LONG_POLL = 20
_REGION = re.compile(r"\bsqs(?:-fips)?\.([a-z]+(?:-[a-z]+)+-\d+)\.")


async def batches(queue: SqsSettings, bucket: S3Settings) -> AsyncGenerator[list[bytes]]:
    url = queue.queue_url
    try:
        async with get_session().create_client(
            "sqs",
            endpoint_url=str(URL(url).origin()),
            region_name=match[1] if (match := _REGION.search(url)) else bucket.region or "us-east-1",
            aws_access_key_id=bucket.access_key_id,
            aws_secret_access_key=bucket.secret_access_key,
            config=AioConfig(connect_timeout=5, read_timeout=_LONG_POLL + 10, retries={"total_max_attempts": 2}),
        ) as client:
            await client.get_queue_attributes(QueueUrl=url, AttributeNames=["QueueArn"])
            yield []
            while True:
                answer = await client.receive_message(QueueUrl=url, MaxNumberOfMessages=10, WaitTimeSeconds=_LONG_POLL)
                if not (messages := answer.get("Messages")):
                    continue
                yield [message["Body"].encode() for message in messages]
                handles = [{"Id": str(at), "ReceiptHandle": each["ReceiptHandle"]} for at, each in enumerate(messages)]
                await client.delete_message_batch(QueueUrl=url, Entries=handles)  # one that stays is only repeated
    except (BotoCoreError, ClientError, HttpError, TimeoutError) as error:
        raise SourceUnavailableError(f"cannot read the queue {url}: {describe(error)}") from error
