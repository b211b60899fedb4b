"""Print the signatures that LiteRT finds in a file."""

import json
import sys

from ai_edge_litert.interpreter import Interpreter

print(json.dumps(Interpreter(model_path=sys.argv[1]).get_signature_list()))
