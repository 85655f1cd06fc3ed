"""How a rank tells whoever started it why it ended."""

# The kubelet copies this file into the container's status, and keeps this much of it.
MESSAGE_PATH = "/dev/termination-log"
MESSAGE_BYTES = 4096

# Set for ranks that are local processes. It names the file that stands in for MESSAGE_PATH.
LOCAL_MESSAGE_PATH = "XGBCTL_TERMINATION_LOG"

# 128 + SIGPIPE. `restartPolicy: ExitCode` retries 128 and above, and losing a peer is not this
# rank's fault.
PEER_LOST = 141
