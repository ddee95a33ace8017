import asyncio
import secrets
from contextlib import asynccontextmanager

from freshdex.index.contract import DIMENSIONS
from freshdex.index.milvus import Index, Server


@asynccontextmanager
async def scratch_index(servers, *, lexical=True):
    index = await Index.connect(Server(servers), f"scratch_{secrets.token_hex(6)}", DIMENSIONS, lexical=lexical)
    try:
        yield index
    finally:
        await index.close()
        await asyncio.to_thread(index.drop)
