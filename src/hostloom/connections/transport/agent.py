"""The keys of an SSH agent, through one client that all hosts share.

An agent refuses connections when a thousand logins each open their own.
"""

import asyncio
from collections.abc import Sequence
from contextlib import ExitStack

import asyncssh

from hostloom.connections.transport.shared import LoopResources


class _SharedAgent(asyncssh.SSHAgentClient):
    keys: Sequence[asyncssh.SSHKeyPair] = ()

    async def sign(self, key_blob: bytes, data: bytes, flags: int = 0) -> bytes:
        # A request cancelled halfway would leave its reply for the next host to read.
        request = asyncio.ensure_future(super().sign(key_blob, data, flags))
        request.add_done_callback(lambda done: done.cancelled() or done.exception())
        return await asyncio.shield(request)


async def _open(path: str) -> _SharedAgent:
    agent = _SharedAgent(path)
    try:
        agent.keys = await agent.get_keys()
    except ValueError:
        pass  # the socket of an agent that has ended: as OpenSSH does, go on without
    except BaseException:
        agent.close()
        raise
    return agent


async def agent_keys(
    path: str, resources: LoopResources, held: ExitStack
) -> Sequence[asyncssh.SSHKeyPair]:
    """The keys of the agent at `path`, if any. They can sign until `held` closes."""
    return (await resources.share(path, lambda: _open(path), held)).keys if path else ()
