"""Compile .tflite files with Vela, and print a JSON list of what each leaves on the CPU. Usage: place.py FILE..."""

import json
import os
import re
import sys
from pathlib import Path

from ethosu.vela import vela


def on_cpu(path: Path) -> str:
    log = path.with_suffix(".log")
    if os.fork() == 0:  # the compiler can crash
        with log.open("w") as file:
            os.dup2(file.fileno(), 1)
            os.dup2(file.fileno(), 2)
        sys.exit(vela.main([str(path), "--output-dir", str(path.with_suffix("")), "--accelerator-config", "ethos-u55-128"]))
    _, status = os.wait()
    text = log.read_text()
    if status == 0 and "CPU operators = 0 " in text:
        return ""
    return f"status {status}; " + ("; ".join(re.findall(r"(?:operator:|Reason:|CPU operators|Error).*", text)) or text[-300:])


if __name__ == "__main__":
    print(json.dumps([on_cpu(Path(path)) for path in sys.argv[1:]]))
