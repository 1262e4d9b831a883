"""Steps that are more than one plain call.

`race`, `crash`, `hold` and `scan` each have a `send(session, step)`, which gives the exchanges for the trial to judge,
or None if the step cannot be sent to this store. A user's own `rule` makes its calls itself.
"""
