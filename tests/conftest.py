import atexit
import os
import shutil
import signal
import tempfile

# For every run that names no seed, in this process or in one that a test starts.
os.environ.setdefault("MEMCONFORM_SEED", "1")
# In an editable installation Hypothesis parses every loaded module, which takes half a second without its cache.
if "HYPOTHESIS_STORAGE_DIRECTORY" not in os.environ:
    os.environ["HYPOTHESIS_STORAGE_DIRECTORY"] = tempfile.mkdtemp(prefix="memconform-tests-")
    atexit.register(shutil.rmtree, os.environ["HYPOTHESIS_STORAGE_DIRECTORY"], ignore_errors=True)

# A shell's `&` and `nohup` pass these on as ignored, and the tests that send them would wait for ever.
for number, handler in ((signal.SIGINT, signal.default_int_handler), (signal.SIGHUP, signal.SIG_DFL)):
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, handler)
