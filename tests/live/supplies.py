"""The servers and the models that the live tests need, fetched once into .cache/live."""

import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from loopbox.base.deadline import Deadline
from loopbox.base.folders import locked
from tests.support.needs import missing

HERE = Path(__file__).parent
CACHE = HERE.parent.parent / ".cache" / "live"
LLAMA_SERVER = CACHE / "llama.cpp" / "bin" / "llama-server"
OLLAMA = CACHE / "ollama" / "bin" / "ollama"
TINY = "HuggingFaceTB/SmolLM2-135M-Instruct"
SMALL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"


def weights(model):
    return CACHE / f"{model.rpartition('/')[2]}.gguf"


def fetch(model=TINY, servers=("llama.cpp", "ollama")):
    with locked(CACHE / "lock", Deadline(600)), ThreadPoolExecutor() as pool:
        converting = pool.submit(convert, model)
        # Apart, because Ollama crashes when it finds llama.cpp's build of their common library.
        for server in servers:
            install(server)
        converting.result()


def install(package):
    prefix = CACHE / package
    if (prefix / "complete").exists():
        return
    if not shutil.which("micromamba"):
        missing(f"micromamba, to install {package}")
    shutil.rmtree(prefix, ignore_errors=True)
    build = f"{package}=*=cpu*" if sys.platform == "linux" and package != "gitea" else package
    run("micromamba", "create", "-y", "-q", "-p", prefix, "--override-channels", "-c", "conda-forge", build)
    (prefix / "complete").touch()


def convert(model):
    if weights(model).exists():
        return
    with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
        python = Path(scratch, "bin", "python")
        run(sys.executable, "-m", "venv", scratch)
        run(python, "-m", "pip", "install", "-q", "--no-compile", "gguf", "huggingface_hub", "ml_dtypes", "safetensors")
        run(python, HERE / "convert.py", model, weights(model))


def run(*command, env=None):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=500, env=env)
    assert done.returncode == 0, f"{command} failed:\n{done.stdout[-2000:]}\n{done.stderr[-4000:]}"
