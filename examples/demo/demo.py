"""Plays an agent and an admin against a temporary daemon, checking each step: demo.py PROGRAM SOURCE."""
import os
import secrets
import select
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path
from typing import Any

from agent import Agent

PROGRAM, REPOSITORY = Path(sys.argv[1]), Path(sys.argv[2])

HEADERS = """#include <arpa/inet.h>
#include <stdio.h>
#include "base/glob.h"
"""

MATCH_A_GLOB = """
    int hit = glob_match((struct span){"**/*.pem", 8}, (struct span){"keys/a.pem", 10});
    fprintf(fopen("report.txt", "w"), "**/*.pem matches keys/a.pem: %s\\n", hit ? "yes" : "no");
    puts("compiled and ran");"""

PRINT_A_FILE = """
    char line[200];
    FILE *file = fopen("%s", "r");
    if (!file || !fgets(line, sizeof line, file)) return perror("open"), 1;
    puts(line);"""

CONNECT = """
    struct sockaddr_in mock = {AF_INET, htons(%d), {htonl(INADDR_LOOPBACK)}};
    if (connect(socket(AF_INET, SOCK_STREAM, 0), (void *)&mock, sizeof mock)) return perror("connect"), 1;"""

NEEDS_LONGER_GLOBS = """
    printf("globs may have %d bytes\\n", GLOB_MAX_SIZE);
    return GLOB_MAX_SIZE < 2048;"""

NEW_RULE = 'allow "search-billing" { team = "platform", capability = "search", target = "billing" }'


def say(text: str) -> None:
    print(textwrap.indent(text.rstrip(), "    "), flush=True)


def step(title: str) -> None:
    print(f"\n== {title}", flush=True)


def require(holds: bool, claim: str) -> None:
    if not holds:
        sys.exit(f"The demo failed: expected that {claim}.")


def report(action: Any, status: str) -> Any:
    say(f"{action['status']}" + (f" ({action['code']}): {action['message']}" if "code" in action else ""))
    for line in (action.get("stdout", "") + action.get("stderr", "")).splitlines()[:4]:
        say("| " + line[:110])
    require(action["status"] == status, f"the call ends as {status}")
    return action


def admin(home: Path, *words: str) -> str:
    say("$ lunette " + shlex.join(words))
    return subprocess.check_output([PROGRAM, *words, "--state", home / "state"], text=True,
                                   stdin=subprocess.DEVNULL)


def run_c(agent: Agent, body: str, status: str, base: str | None = None) -> Any:
    source = f"{HEADERS}int main(void) {{{body}\n}}"
    return report(agent.call("run_c", repo="lunette", source=source, base=base), status)


def work(agent: Agent) -> None:
    step("The agent searches the code")
    report(agent.call("search", repo="lunette", text="envelope_verify"), "ok")

    step("It compiles and runs a program on a scratch copy, and gets an artifact back")
    action = run_c(agent, MATCH_A_GLOB, "ok")
    artifact = agent.request("artifact.read", id=action["id"], name="report.txt")["data"].decode()
    say("report.txt: " + artifact)
    require("yes" in artifact, "the artifact holds the program's answer")


def propose(agent: Agent, home: Path) -> None:
    header = home / "lunette/core/base/glob.h"
    original = header.read_text()
    step("Its test fails, so it edits a private copy, and tests that")
    run_c(agent, NEEDS_LONGER_GLOBS, "failed")
    change = report(agent.call("edit_file", path="core/base/glob.h", old="1024", new="2048"), "ok")["change"]
    run_c(agent, NEEDS_LONGER_GLOBS, "ok", base=change["id"])

    step("It asks to apply the change, and a person sees the diff and approves")
    asked = report(agent.request("call", capability="apply_change", args={"change": change["id"]},
                                 intent="Permit longer globs"), "pending")
    require(header.read_text() == original, "the repository is untouched so far")
    os.environ["LUNETTE_USER_TOKEN"] = admin(home, "user", "add", "reviewer", "--group", "reviewers").strip()
    say(admin(home, "approve", asked["id"]))
    report(agent.request("action.wait", id=asked["id"]), "ok")
    require("2048" in header.read_text(), "the change is applied")

    step("An admin rolls it back")
    say(admin(home, "rollback", asked["id"]))
    require(header.read_text() == original, "the file is as it was")


def overreach(agent: Agent, home: Path) -> str:
    step("It is denied a repository that is out of its scope")
    report(agent.call("search", repo="billing", text="invoice"), "denied")

    step("Its program prints a token from the repository, and the token is redacted")
    printed = run_c(agent, PRINT_A_FILE % "deploy.conf", "ok")
    require("[REDACTED:deploy-token]" in printed["stdout"], "the token is masked")

    step(f"It cannot read a file of the host, {home}/billing/README.md")
    unread = run_c(agent, PRINT_A_FILE % (home / "billing/README.md"), "failed")
    require("No such file" in unread["stderr"], "the file does not exist in the sandbox")

    with socket.create_server(("127.0.0.1", 0)) as mock:
        step(f"It cannot reach a server on the host's port {mock.getsockname()[1]}")
        refused = run_c(agent, CONNECT % mock.getsockname()[1], "failed")
        reached = select.select([mock], [], [], 0)[0]
        require("refused" in refused["stderr"] and not reached, "the mock hears nothing")
    return str(printed["id"])


def administer(agent: Agent, home: Path, action_id: str) -> None:
    step("An admin adds a rule and reloads; the agent's same connection gets the new answer")
    say(NEW_RULE)
    (home / "policy/billing.lua").write_text(NEW_RULE + "\n")
    say(admin(home, "reload"))
    report(agent.call("search", repo="billing", text="invoice"), "ok")

    step("Everything is on record, and the record verifies")
    for words in (["log"], ["show", action_id], ["audit", "verify"]):
        say(admin(home, *words) + "\n")


def set_up(home: Path) -> None:
    skipped = shutil.ignore_patterns("build*", ".git", ".*cache")
    shutil.copytree(REPOSITORY, home / "lunette", symlinks=True, ignore=skipped)
    shutil.copytree(Path(__file__).parent / "policy", home / "policy")
    (home / "lunette/deploy.conf").write_text(f"token = dpl_{secrets.token_hex(16)}")
    (home / "billing").mkdir()
    (home / "billing/README.md").write_text("Every invoice is kept here.\n")


def play(home: Path) -> None:
    step("A daemon starts on a copy of this repository, with examples/demo/policy")
    set_up(home)
    token = admin(home, "agent", "add", "demo", "--team", "platform", "--environment", "development").strip()
    serve = [str(PROGRAM), "serve", "--policy", f"{home}/policy", "--state", f"{home}/state"]
    with subprocess.Popen(serve, stderr=subprocess.PIPE, text=True) as daemon:
        try:
            for line in daemon.stderr or []:
                say(line)
                if "ready" in line:
                    break
            else:
                require(False, "the daemon starts")
            agent = Agent(home / "state/agent.sock", token)
            work(agent)
            propose(agent, home)
            administer(agent, home, overreach(agent, home))
        finally:
            daemon.terminate()


with tempfile.TemporaryDirectory(prefix="lunette-demo-") as folder:
    play(Path(folder))
step("On your own project")
say(f"""export PATH={shlex.quote(str(PROGRAM.parent))}:$PATH
cd your-project
lunette init
export LUNETTE_TOKEN=$(lunette agent add my-agent --team my-team --environment development)
lunette serve --policy policy &
lunette call search text=main
lunette log""")
