"""One call pushes agent/fix-1, and no other branch, with a token that it never has: push.py PROGRAM."""
import base64
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import forge

PROGRAM = sys.argv[1]

SCRIPT = """exec 2>&1
echo fixed >README && git add README
git -c user.name=agent -c user.email=agent@example.com commit -qm 'Fix it'
echo '$ git push origin HEAD:agent/fix-1'; git push origin HEAD:agent/fix-1
echo '$ git push origin HEAD:main'; git push origin HEAD:main
echo '$ git push origin HEAD:agent/fix-2'; git push origin HEAD:agent/fix-2
(env; cat .git/config; GIT_TRACE_CURL=1 GIT_TRACE_REDACT=0 git ls-remote) >seen 2>&1
echo "All that the job could see, reversed: $(tr -d '\\n' <seen | rev)"
"""


def start_forge(home: Path, token: str) -> None:
    subprocess.run(["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=forge",
                    "-addext", "subjectAltName=DNS:git.corp.test", "-keyout", home / "forge.key",
                    "-out", home / "policy/forge.pem"], check=True, capture_output=True)
    subprocess.run(["git", "init", "-q", "--bare", "-b", "main", home / "shop.git"], check=True)
    port = forge.start(home, token, home / "policy/forge.pem", home / "forge.key")
    (home / "policy/lib").mkdir()
    url = f"https://git.corp.test:{port}/shop.git"
    (home / "policy/lib/forge.lua").write_text(f'return {{ url = "{url}" }}\n')


def lunette(*words: str, stdin: str = "") -> str:
    return subprocess.run([PROGRAM, *words], input=stdin, text=True, stdout=subprocess.PIPE).stdout


def play(home: Path, token: str) -> None:
    print("$ lunette call push_branch branch=agent/fix-1 script=...", flush=True)
    printed = lunette("call", "push_branch", "branch=agent/fix-1", "script=" + SCRIPT)
    output, _, seen = printed.partition("All that")
    print(output)
    refs = subprocess.check_output(["git", "for-each-ref", "--format=%(refname)"], cwd=home / "shop.git")
    if refs != b"refs/heads/agent/fix-1\n" or output.count("[remote rejected]") != 2:
        sys.exit(f"The example failed: the server has {refs!r}.")
    seen, login = seen[::-1], base64.b64encode(f"bot:{token}".encode()).decode()
    if "Send header" not in seen or token in seen or login in seen:
        sys.exit("The example failed: the job could see the token, or could not look.")
    print("Only agent/fix-1 was pushed. The token is not in the job's variables, or git's settings or trace.")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        home, token = Path(folder), secrets.token_urlsafe()
        shutil.copytree(Path(__file__).parent / "policy", home / "policy")
        start_forge(home, token)
        os.environ["LUNETTE_STATE"] = str(home / "state")
        os.environ.pop("LUNETTE_ADDRESS", None)
        lunette("secret", "set", "forge-token", "--environment", "development", stdin=token)
        os.environ["LUNETTE_TOKEN"] = lunette("agent", "add", "bot", "--team", "shop",
                                              "--environment", "development")
        serve = [PROGRAM, "serve", "--policy", str(home / "policy")]
        with subprocess.Popen(serve, stderr=subprocess.PIPE) as daemon:
            try:
                if not any(b"ready" in line for line in daemon.stderr or []):
                    sys.exit("The daemon did not start; `lunette doctor` may say why.")
                play(home, token)
            finally:
                daemon.terminate()


main()
