"""Writes each target's first inputs into the folder that it is given."""
import pathlib
import ssl
import sys


def client_hello():
    out = ssl.MemoryBIO()
    try:
        ssl.create_default_context().wrap_bio(ssl.MemoryBIO(), out, server_hostname="api.test").do_handshake()
    except ssl.SSLWantReadError:
        pass
    return out.read()


def packets(*lines):
    return b"".join(b"%04x%s" % (len(line) + 4, line) for line in lines) + b"0000PACK"


SEEDS = {
    "http": [b"POST /a?b HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n2;x\r\nhi\r\n0\r\nA: b\r\n\r\n",
             b"PUT / HTTP/1.0\r\nContent-Length: 2\r\n\r\nhi",
             b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\nContent-Length: 2\r\n\r\nhi",
             b"HTTP/1.0 204\nA: b\n\n", b"/a/b%2f%252e;c/..%5c"],
    "tls_hello": [client_hello()],
    "git_push": [packets(b"shallow " + b"1" * 40,
                         b"0" * 40 + b" " + b"a" * 40 + b" refs/heads/a\0 side-band-64k",
                         b"b" * 64 + b" " + b"0" * 64 + b" refs/tags/b\n"),
                 packets(b"push-cert\0push-options")],
    "screen": [b"\x05abb a\x1b[1mbbb k=bbbc 4242 \x1b]8;;u\x07 a\xe2\x80\x8bbb",
               b"\x02a\0b\0b\0 \0k\0=\0",
               b"\x03eHggeHggeHggYWJiIGs9\nYmJiYyA0MjQyIHh4eHh4\r\n  eA=="],
    "guest_frames": [b"\x01\0\0\0\x02hi"],
    "upstream": [b'{"id":1,"error":{"code":-32601}}\n{"id":2,"result":{"protocolVersion":"2025-06-18"}}\n'
                 b'{"id":9,"method":"ping"}\n{"id":3,"result":{"tools":[{"name":"t"}],"nextCursor":"a"}}'],
    "small_readers": [b"\x01\x02hi\x89\0\x80\x7e\0\x01!", b"<a><b>&amp;</b></a>", b"[::ffff:1.2.3.4]",
                      b"=?base64?aGk=?=", b"=?Base64?aGk=??=", b"GET / HTTP/1.1\r\n"],
    "msgpack": [b"\x94\x00\x01\xa4call\x91\x82\xa1a\xc4\x01b\xa1c\x92\xcb" + bytes(8) + b"\xd4\x01\x02"],
}

for target, inputs in SEEDS.items():
    folder = pathlib.Path(sys.argv[1], target)
    folder.mkdir(parents=True, exist_ok=True)
    for number, content in enumerate(inputs):
        (folder / f"seed-{number}").write_bytes(content)
