"""A WebSocket server with TLS on loopback. It prints its port and echoes; "who" gets the Authorization."""
import asyncio
import ssl
import sys

import websockets


async def echo(socket):
    async for message in socket:
        who = socket.request_headers.get("Authorization", "none")
        await socket.send([who[:len(who) // 2], who[len(who) // 2:]] if message == "who" else message)


async def main():
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*sys.argv[1:])
    async with websockets.serve(echo, "127.0.0.1", 0, ssl=context, ping_interval=None) as server:
        print(server.sockets[0].getsockname()[1], flush=True)
        await asyncio.Future()


asyncio.run(main())
