"""Makes one call with pynvim's msgpack-RPC session: pynvim_agent.py SOCKET TOKEN."""
import sys

from pynvim.msgpack_rpc import socket_session

session = socket_session(sys.argv[1])
session.error_wrapper = RuntimeError
session.request("hello", {"token": sys.argv[2]})
action = session.request("call", {"capability": "sh", "args": {"script": "echo from pynvim"}})
print(action["status"], action["stdout"])
session.close()
