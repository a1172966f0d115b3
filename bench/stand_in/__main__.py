import os
import sys

from bench.stand_in import environment

os.execve(sys.executable, [sys.executable, "-m", *sys.argv[1:]], os.environ | environment())
