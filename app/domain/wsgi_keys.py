"""What the HTTP worker and the app agree on, beyond WSGI."""

# In the environ if the server can hold an answer back, which costs it less than a sleeping greenlet.
# The app sets it to the seconds to wait.
HOLD_KEY = "surgegate.hold_s"
