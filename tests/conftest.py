import os
import signal

# For every run that names no seed, in this process or in one that a test starts.
os.environ.setdefault("MEMCONFORM_SEED", "1")

# A shell's `&` and `nohup` pass these on as ignored, and the tests that send them would wait for ever.
for number, handler in ((signal.SIGINT, signal.default_int_handler), (signal.SIGHUP, signal.SIG_DFL)):
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, handler)
