# Source this before any `ray` or `serve` command; see docs/scaling.md.

# Whoever can reach Ray's ports can run code. So ask for a token, and listen on loopback unless
# CALCLIP_RAY_NETWORK=1. Ray's switch for that has this name on Linux too.
export RAY_AUTH_MODE=token
export RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="${CALCLIP_RAY_NETWORK:-0}"

# With usage statistics off, Ray still reports that they are off, unless it has no address to report to.
export RAY_USAGE_STATS_ENABLED=0
export RAY_USAGE_STATS_REPORT_URL=
# It also asks the clouds' metadata services where it runs, unless this file exists.
touch ~/ray_bootstrap_config.yaml

# Or a proxy fills the queue of its own node's replica before it uses any other.
export RAY_SERVE_PROXY_PREFER_LOCAL_NODE_ROUTING=0
