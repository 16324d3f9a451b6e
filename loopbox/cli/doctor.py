import json
import sys

import typer

from loopbox.settings.job import having
from loopbox.settings.traits import Trait

from .options import AsJson, ConfigFile, Flags, with_settings
from .screen import Screen


@with_settings(having(Trait.ENDPOINT | Trait.BOX))
def command(flags: Flags, config: ConfigFile = None, as_json: AsJson = False) -> None:
    """Try the engine, the image and the model, and say how to mend what fails.

    Example: loopbox doctor --model ollama/qwen3-coder
    """
    from loopbox.agent.model import Remark
    from loopbox.base.signals import interruptible
    from loopbox.ops.doctor import examine
    from loopbox.record.events import Busy
    from loopbox.runner.run import Caller
    from loopbox.settings.config import load_job

    def tell(event: object) -> None:
        if isinstance(event, Remark | Busy):
            Screen(sys.stderr).line((f"      {event.text}", "dim"))

    job, screen, diagnoses = load_job(flags, config), Screen(sys.stderr if as_json else sys.stdout), []
    with interruptible() as deadline:
        for diagnosis in examine(job, Caller(deadline, lambda entry: tell(entry.event)), tell):
            diagnoses.append(diagnosis)
            mark = ("ok    ", "green") if diagnosis.ok else ("FAIL  ", "bold red")
            screen.line(mark, (f"{diagnosis.subject:<11}", "bold"), diagnosis.text)
    if as_json:
        print(json.dumps([vars(diagnosis) for diagnosis in diagnoses], indent=2))
    raise typer.Exit(0 if all(diagnosis.ok for diagnosis in diagnoses) else 1)
