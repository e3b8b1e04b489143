"""Runs a command on a new terminal, and plays the person at it. Prints a JSON report.

Each argument before "--" is TEXT=REPLY: once TEXT has appeared, REPLY is typed; "resize" changes the size."""
import fcntl
import json
import os
import select
import struct
import subprocess
import sys
import termios

split = sys.argv.index("--")
master, slave = os.openpty()
fcntl.ioctl(master, termios.TIOCSWINSZ, struct.pack("4H", 31, 101, 0, 0))
before = termios.tcgetattr(slave)
child = subprocess.Popen(["setsid", "-c", *sys.argv[split + 1:]], stdin=slave, stdout=slave, stderr=slave)
seen, script = b"", [step.encode().split(b"=", 1) for step in sys.argv[1:split]]
while child.poll() is None or select.select([master], [], [], 0.05)[0]:
    if select.select([master], [], [], 0.02)[0]:
        seen += os.read(master, 65536)
    if script and script[0][0] in seen:
        reply = script.pop(0)[1]
        if reply == b"resize":
            fcntl.ioctl(master, termios.TIOCSWINSZ, struct.pack("4H", 40, 120, 0, 0))
        else:
            os.write(master, reply)
restored = termios.tcgetattr(slave) == before
os.write(master, b"\n")
print(json.dumps({"status": child.returncode, "seen": seen.decode(), "restored": restored,
                  "left": os.read(slave, 4096).decode()}))
