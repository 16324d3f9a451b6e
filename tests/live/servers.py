"""Real model servers on loopback, each with the tiny model and a window small enough to overflow quickly.

The model was never trained to call tools, so the templates show it worked examples in place of the schemas.
"""

import json
import os
import signal
import socket
import subprocess
from contextlib import contextmanager, suppress

import httpx2

from tests.live.supplies import LLAMA_SERVER, OLLAMA, TINY, run, weights
from tests.support.cli import wait_until

WINDOW = 1024
NAME = "smol"


def turn(role, text):
    return f"<|im_start|>{role}\n{text}<|im_end|>\n"


def tagged(call):
    return f"<tool_call>\n{call}\n</tool_call>"


EXAMPLES = "".join(
    turn("user", f"Run: {cmd}")
    + turn("assistant", tagged(json.dumps({"name": "run_command", "arguments": {"cmd": cmd}})))
    for cmd in ("ls src", "cat notes.txt", "wc -l main.py")
)
JINJA = (
    "{% for message in messages %}"
    + ("{% if tools and loop.index0 == 1 %}" + turn("system", "{% for t in tools %}{{ t.function.name }} {% endfor %}"))
    + (EXAMPLES + "{% endif %}")
    + turn(
        "{{ message.role }}",
        "{{ message.content or '' }}{% for call in message.tool_calls or [] %}"
        + tagged('{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}')
        + "{% endfor %}",
    )
    + "{% endfor %}{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"
)
GO_TEMPLATE = (
    "{{ range $index, $_ := .Messages }}"
    + ("{{ if and $.Tools (eq $index 1) }}" + turn("system", "{{ range $.Tools }}{{ .Function.Name }} {{ end }}"))
    + (EXAMPLES + "{{ end }}")
    + turn(
        "{{ .Role }}",
        "{{ .Content }}{{ if .ToolCalls }}"
        + tagged(
            '{{ range .ToolCalls }}{"name": "{{ .Function.Name }}", "arguments": {{ .Function.Arguments }}}{{ end }}'
        )
        + "{{ end }}",
    )
    + "{{ end }}<|im_start|>assistant\n"
)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def serving(folder, command, health, env=None):
    log = folder / "server.log"

    def ready():
        assert process.poll() is None, log.read_text(errors="replace")[-4000:]
        with suppress(httpx2.TransportError):
            return httpx2.get(health, trust_env=False).is_success

    with log.open("wb") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output, env=env, start_new_session=True)
    try:
        wait_until(ready, 120)
        yield
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@contextmanager
def llama_cpp(folder, *, tools=True, window=WINDOW):
    """Yields the base URL. Without `tools` it has the model's own template, which knows of none."""
    port = free_port()
    command = [LLAMA_SERVER, "-m", weights(TINY), "--alias", NAME, "--host", "127.0.0.1", "--port", str(port)]
    command += ["-c", str(window), "-np", "1", "-t", "1", "--temp", "0", "--offline"]
    if tools:
        (folder / "tools.jinja").write_text(JINJA)
        command += ["--chat-template-file", folder / "tools.jinja"]
    with serving(folder, command, f"http://127.0.0.1:{port}/health"):
        yield f"http://127.0.0.1:{port}"


def tiny_ollama(folder):
    """It serves NAME, and NAME-plain with a template that has no tools."""
    plain = f"FROM {weights(TINY)}\nPARAMETER num_thread 1\n"
    recipes = {NAME: f'{plain}TEMPLATE """{GO_TEMPLATE}"""\n', f"{NAME}-plain": plain}
    return ollama(folder, recipes, OLLAMA_CONTEXT_LENGTH=str(WINDOW))


@contextmanager
def ollama(folder, recipes, **settings):
    """Yields the value for OLLAMA_HOST. `recipes` has a Modelfile for each name."""
    host = f"127.0.0.1:{free_port()}"
    env = {"PATH": os.environ["PATH"], "HOME": str(folder), "OLLAMA_HOST": host, "OLLAMA_NO_CLOUD": "1", **settings}
    with serving(folder, [OLLAMA, "serve"], f"http://{host}/api/version", env):
        for name, recipe in recipes.items():
            (folder / "Modelfile").write_text(recipe)
            run(OLLAMA, "create", name, "-f", folder / "Modelfile", env=env)
        yield host
