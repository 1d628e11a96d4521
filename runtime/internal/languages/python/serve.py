"""gitfn's runtime for Python. The protocol is described in the Go package around this folder."""

import os
import sys

from gitfn_runtime.instance import Instance

if __name__ == "__main__":
    sys.path[:] = [entry for entry in sys.path if entry != os.path.dirname(__file__)]
    Instance().run()
